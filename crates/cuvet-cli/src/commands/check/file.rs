//! Judges one file on every target, while its bytes are at hand.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use cuvet_image::{Arch, Error, Kind, Module, Place, Runtime, Scan, Version};
use cuvet_rules::binary::{findings, runtime_too_new};
use cuvet_rules::compat::{Binary, Judgement, Outcome, Target, Verdict, may_have_kernels};
use cuvet_rules::machine::kernel_compiled_out;
use cuvet_rules::{Finding, Location, Severity};
use rayon::prelude::*;
use serde::Serialize;

use super::Question;
use crate::files::{Input, parts, unpack_each};

/// What is kept of a file that has device code or a runtime, or that the user named.
pub(super) struct File {
    pub(super) path: String,
    pub(super) root: usize,
    /// It is a bare image that a wheel or an installed package holds.
    pub(super) loose_image: bool,
    /// It has device code that needs no further link.
    pub(super) loadable: bool,
    pub(super) modules: usize,
    /// The members of a static library, or else the file itself, each with its modules.
    pub(super) parts: Vec<(String, Range<usize>)>,
    /// One for each target.
    pub(super) answers: Vec<Answer>,
}

/// How a file fares on one target.
pub(super) struct Answer {
    pub(super) verdict: Verdict,
    /// There was something to judge, so the verdict counts towards the target's.
    pub(super) counts: bool,
    pub(super) part_verdicts: Vec<Verdict>,
    pub(super) modules: Vec<ModuleAnswer>,
    /// How many modules with kernels load from a cubin, load from PTX, and fail.
    pub(super) cubins: usize,
    pub(super) ptx: usize,
    pub(super) failing: usize,
    pub(super) least_cuda: Option<Version>,
    pub(super) findings: Vec<Finding>,
}

#[derive(Serialize)]
pub(super) struct ModuleAnswer {
    image: Option<u32>,
    error: Option<u32>,
}

pub(super) fn judge(
    input: &Input<'_>,
    scan: &Scan<'_>,
    errors: &mut Vec<Error>,
    question: &Question,
) -> Option<File> {
    let (runtime, mut has_kernels): (_, Vec<bool>) =
        rayon::join(|| Runtime::of(input.bytes), || scan.modules.par_iter().map(may_have_kernels).collect());
    if scan.modules.is_empty() && runtime.is_none() && !input.named {
        return None;
    }
    let bare = scan.modules.iter().any(|module| module.place == Place::File);
    if bare {
        let found = has_any_kernel(&scan.modules, errors);
        // Build folders keep such images: CMake's probe of the compiler, and the stubs of link steps.
        if !input.named && !found {
            has_kernels.fill(false);
        }
    }
    let binary = Binary { modules: &scan.modules, has_kernels, runtime };
    let parts = parts(input, scan);
    let kernels = if question.survey { Vec::new() } else { kernels_by_image(input, &scan.modules) };
    let answers = question.targets.par_iter().map(|target| {
        let mut answer = answer(&binary, &parts, input.path, target, question);
        let loading = kernels.iter().zip(&answer.modules).filter(|(_, module)| module.error.is_none());
        let chosen =
            loading.filter_map(|(images, module)| Some((images.as_deref()?, module.image? as usize)));
        let absent = kernel_compiled_out(chosen, &target.gpu);
        answer.findings.extend(absent.map(|finding| finding.at(Location::file(input.path))));
        if !errors.is_empty() {
            // What was lost might have changed any verdict.
            answer = Answer {
                verdict: Verdict::Unknown,
                counts: true,
                findings: Vec::new(),
                least_cuda: None,
                ..answer
            };
            answer.part_verdicts.fill(Verdict::Unknown);
        }
        answer
    });
    Some(File {
        path: input.path.to_owned(),
        root: input.root,
        loose_image: bare && !input.named && is_packaged(input),
        loadable: scan.modules.iter().zip(&binary.has_kernels).any(|(module, has_kernels)| {
            *has_kernels && !module.relocatable && module.images.iter().any(|image| image.kind != Kind::LtoIr)
        }),
        modules: scan.modules.len(),
        answers: answers.collect(),
        parts,
    })
}

/// Reads a bare image through, and adds its faults. In a host file only headers are read, which is what makes a check quick.
fn has_any_kernel(modules: &[Module<'_>], errors: &mut Vec<Error>) -> bool {
    let (images, opaque): (Vec<_>, Vec<_>) =
        modules.iter().flat_map(|module| &module.images).partition(|image| image.has_symbols());
    let empty = unpack_each(&images, |index, bytes| Ok(images[index].symbols_in(bytes)?.kernels.is_empty()));
    let found = !opaque.is_empty() || empty.iter().any(|empty| *empty != Ok(true));
    errors.extend(empty.into_iter().filter_map(Result::err));
    found
}

/// Whether the file is part of a wheel or of an installed Python package.
fn is_packaged(input: &Input<'_>) -> bool {
    let installed =
        |path: PathBuf| path.iter().any(|folder| folder == "site-packages" || folder == "dist-packages");
    input.depth > 0 || std::path::absolute(input.disk).is_ok_and(installed)
}

/// The kernels of each image of a module.
type ImageKernels = Vec<(Arch, BTreeSet<String>)>;

/// Unpacks a small file that the user named. A module with one image, or an unreadable one, gives `None`.
fn kernels_by_image(input: &Input<'_>, modules: &[Module<'_>]) -> Vec<Option<ImageKernels>> {
    const MOST_BYTES: u64 = 4 << 20;
    let stored: u64 = modules.iter().flat_map(|module| &module.images).map(|image| image.stored_size()).sum();
    if !input.named || stored > MOST_BYTES {
        return Vec::new();
    }
    let of_module = |module: &Module<'_>| {
        let images: Vec<_> = module.images.iter().collect();
        if images.len() < 2 || !images.iter().all(|image| image.has_symbols()) {
            return None;
        }
        let kernels = unpack_each(&images, |index, bytes| {
            let kernels = images[index].symbols_in(bytes)?.kernels.into_iter().map(|kernel| kernel.symbol);
            Ok((images[index].arch, kernels.collect()))
        });
        kernels.into_iter().map(Result::ok).collect()
    };
    modules.iter().map(of_module).collect()
}

fn answer(
    binary: &Binary<'_>,
    parts: &[(String, Range<usize>)],
    path: &str,
    target: &Target,
    question: &Question,
) -> Answer {
    let judgement = binary.judge(target, question.strict);
    let part_verdicts: Vec<Verdict> = match parts {
        [_] => vec![judgement.verdict],
        _ => {
            let part = |range: &Range<usize>| Binary {
                modules: &binary.modules[range.clone()],
                has_kernels: binary.has_kernels[range.clone()].to_vec(),
                runtime: None,
            };
            parts.iter().map(|(_, range)| part(range).judge(target, question.strict).verdict).collect()
        }
    };
    let findings = if question.survey {
        let versions = binary.runtime.and_then(|runtime| runtime.major).zip(target.driver.as_ref());
        versions.and_then(|(major, driver)| runtime_too_new(major, driver, None)).into_iter().collect()
    } else {
        findings(binary, target, &judgement, question.detail)
    };
    let failing_parts =
        || parts.iter().zip(&part_verdicts).filter(|(_, verdict)| **verdict >= Verdict::Partial);
    let locate = |mut finding: Finding| {
        if finding.severity > Severity::Note {
            finding.locations.extend(failing_parts().map(|((path, _), _)| Location::file(path)));
        }
        if finding.locations.is_empty() { finding.at(Location::file(path)) } else { finding }
    };
    let findings = findings.into_iter().map(locate).collect();

    let with_kernels = || {
        binary
            .modules
            .iter()
            .zip(&judgement.fates)
            .zip(&binary.has_kernels)
            .filter(|(_, has)| **has)
            .map(|(pair, _)| pair)
    };
    let loading = |kind| {
        let loads =
            with_kernels().filter(|(_, fate)| fate.outcome == Outcome::Loads && !judgement.runtime_too_new);
        loads
            .filter(|(module, fate)| fate.image.is_some_and(|image| module.images[image].kind == kind))
            .count()
    };
    let modules = module_answers(&judgement);
    Answer {
        verdict: judgement.verdict,
        counts: !judgement.judged.is_empty() || judgement.runtime_too_new,
        part_verdicts,
        cubins: loading(Kind::Cubin),
        ptx: loading(Kind::Ptx),
        failing: modules
            .iter()
            .zip(&binary.has_kernels)
            .filter(|(module, has)| **has && module.error.is_some())
            .count(),
        modules,
        least_cuda: judgement.least_cuda,
        findings,
    }
}

fn module_answers(judgement: &Judgement) -> Vec<ModuleAnswer> {
    const INSUFFICIENT_DRIVER: u32 = 35;
    let answers = judgement.fates.iter().map(|fate| ModuleAnswer {
        image: fate.image.map(|image| image as u32),
        error: match fate.outcome {
            Outcome::Unlinked => None,
            _ if judgement.runtime_too_new => Some(INSUFFICIENT_DRIVER),
            Outcome::Fails(failure) => Some(failure.code()),
            _ => None,
        },
    });
    answers.collect()
}
