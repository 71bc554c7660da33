//! Which compiler has the word.
//!
//! NVRTC is many times quicker, so it goes first. But it rejects much that nvcc accepts, so where the source is
//! not meant for NVRTC alone, only its success counts, and nvcc judges the rest.

use cuvet_host::Installation;
use cuvet_rules::compile::{self, Caller, Compiler, UNSUPPORTED_HOST_COMPILER};
use cuvet_rules::{Finding, Severity};

use crate::{Failure, Job, Needs, Outcome, Output, Toolchain, cpp, log, options};

/// nvcc always includes the C library's headers, so there a kernel of such a name is an error.
const TAKEN_BY_LIBC: &str = "abort access clock difftime div ecvt exit fcvt ffs finite gamma index initstate ldiv \
    mktime puts qsort rand random remove rename rewind rindex select setstate significand srand srandom step system time";

/// What came of a job, and from which compiler.
pub struct Verdict {
    /// The compiler that had the word.
    pub toolchain: Toolchain,
    /// What it did. With no product and no error among the findings, nothing could be said.
    pub outcome: Outcome,
    /// What its log means.
    pub findings: Vec<Finding>,
}

/// Compiles with `wanted`, or else with the quickest compiler whose answer holds for the job's caller.
pub fn compile_with_best(
    installations: &[Installation],
    wanted: Option<Compiler>,
    job: &Job,
) -> Result<Verdict, Failure> {
    let targets = job.targets();
    let find = |compiler| Toolchain::find(installations, compiler, Needs { archs: &targets, driver: None });
    let is_pycuda = matches!(job.caller, Caller::PyCuda { .. });
    let has_host_code = matches!(job.output, Output::Object | Output::Program);
    match wanted.or(has_host_code.then_some(Compiler::Nvcc)) {
        Some(compiler) => return verdict(find(compiler)?, job),
        // Whoever keeps the files wants the command that PyCUDA runs.
        None if is_pycuda && (job.keep.is_some() || !is_alike_under_both(job)) => {
            if let Ok(nvcc) = find(Compiler::Nvcc) {
                return verdict(nvcc, job);
            }
        }
        None => {}
    }
    let nvrtc = match find(Compiler::Nvrtc) {
        Ok(nvrtc) => nvrtc,
        Err(none) => return verdict(find(Compiler::Nvcc).map_err(|_| none)?, job),
    };
    let first = verdict(nvrtc, &if is_pycuda { in_place_of_nvcc(job) } else { for_nvrtc(job) })?;
    if first.outcome.product.is_some() {
        return Ok(first);
    }
    let errors = log::parse(&first.outcome.log).into_iter().map(|entry| entry.diagnostic);
    let doubtful = errors
        .filter(|error| error.severity == Severity::Error)
        .any(|error| compile::only_nvrtc_rejects(&error));
    match find(Compiler::Nvcc) {
        Ok(nvcc) => {
            let mut second = verdict(nvcc, job)?;
            let unusable =
                second.findings.iter().any(|finding| finding.rule == UNSUPPORTED_HOST_COMPILER.name);
            if unusable && !is_pycuda {
                let why = second.findings.into_iter().filter(|_| doubtful);
                return Ok(Verdict { findings: first.findings.into_iter().chain(why).collect(), ..first });
            }
            // Nobody expects NVRTC to take a source that launches kernels.
            let might_be_for_nvrtc = !is_pycuda && !job.source.contains("<<<");
            second
                .findings
                .extend(compile::compiled_with_nvcc(first.findings).filter(|_| might_be_for_nvrtc));
            Ok(second)
        }
        Err(none) if is_pycuda && doubtful => {
            let because =
                "PyCUDA compiles with nvcc, which is not installed here, and NVRTC cannot stand in for it";
            let mut skipped = compile::source_skipped(
                job.origin.iter().map(|o| o.call()).next().unwrap_or_default(),
                because,
            );
            skipped.help = none.help;
            Ok(Verdict { findings: vec![skipped], ..first })
        }
        Err(_) => Ok(first),
    }
}

fn verdict(toolchain: Toolchain, job: &Job) -> Result<Verdict, Failure> {
    let outcome = toolchain.compile(job)?;
    Ok(Verdict { findings: toolchain.findings(job, &outcome), toolchain, outcome })
}

/// The job without the options that mean nothing to device code.
fn for_nvrtc(job: &Job) -> Job {
    let mut job = job.clone();
    job.options.retain(|option| !is_for_host(option));
    job
}

/// A job for nvcc as NVRTC can take it: also without the C headers whose device part it has built in, and
/// with macros for the types of `stdint.h`. Every place in the source stays where it is.
pub(crate) fn in_place_of_nvcc(job: &Job) -> Job {
    let mut job = for_nvrtc(job);
    for directive in
        cpp::tokens(&job.source.clone(), true).iter().filter(|token| includes_built_in(token.text))
    {
        job.source.replace_range(directive.range(), &" ".repeat(directive.text.len()));
        if directive.text.contains("stdint.h")
            && !job.options.iter().any(|option| option.starts_with("-Dint8_t="))
        {
            let long = if cfg!(windows) { "long long" } else { "long" };
            for (bits, name) in [(8, "char"), (16, "short"), (32, "int"), (64, long)] {
                job.options.push(format!("-Dint{bits}_t=decltype((signed {name})0)"));
                job.options.push(format!("-Duint{bits}_t=decltype((unsigned {name})0)"));
            }
        }
    }
    job
}

fn includes_built_in(directive: &str) -> bool {
    let header = included(directive).and_then(|name| name.strip_prefix('<')?.split('>').next());
    !directive.contains('\n')
        && matches!(header, Some("stdio.h" | "stdlib.h" | "math.h" | "assert.h" | "stddef.h" | "stdint.h"))
}

fn included(directive: &str) -> Option<&str> {
    Some(directive.strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start())
}

/// Whether the source asks which compiler it is under.
pub(crate) fn tells_compilers_apart(source: &str) -> bool {
    source.contains("__CUDACC_RTC__") || source.contains("__NVCC__")
}

fn is_for_host(option: &str) -> bool {
    matches!(option, "-O0" | "-O1" | "-O2" | "-O3" | "-g" | "-m64")
        || (option.starts_with('-') && options::is_for_linker(option))
}

/// Whether NVRTC's success promises nvcc's.
fn is_alike_under_both(job: &Job) -> bool {
    let tokens = cpp::tokens(&job.source, true);
    // Under nvcc a header brings in the host's C++ library, which cannot stand inside `extern "C"`.
    let has_header =
        tokens.iter().any(|token| included(token.text).is_some() && !includes_built_in(token.text));
    let is_taken = |pair: &[cpp::Token]| {
        pair[0].text == "void" && TAKEN_BY_LIBC.split(' ').any(|name| name == pair[1].text)
    };
    let differs = (has_header && job.is_wrapped())
        || tokens.windows(2).any(is_taken)
        || tells_compilers_apart(&job.source);
    !differs && job.options.iter().all(|option| options::is_common(option) || is_for_host(option))
}
