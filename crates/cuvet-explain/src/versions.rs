//! Facts that follow from the GPUs and versions in a log, by the compatibility tables.

use std::sync::LazyLock;

use cuvet_image::{Arch, Version};
use cuvet_rules::compat::{Architecture, Driver, Gpu, Release};
use cuvet_rules::phrase::listed;
use regex::bytes::Regex;

use crate::api;
use crate::facts::Facts;
use crate::knowledge::regex;

/// The facts that [`derive`] may set.
#[cfg(test)]
pub(crate) const DERIVED: &[&str] = &[
    "gpu",
    "gpu_arch",
    "gpu_number",
    "gpu_virtual",
    "gpu_capability",
    "gpu_first_cuda",
    "gpu_last_cuda",
    "gpu_wheel",
    "gpu_too_new",
    "gpu_supported",
    "built_above_gpu",
    "mixed_gpus",
    "mixed_numbers",
    "cuda",
    "compiler_cuda",
    "cuda_driver",
    "major_too_new",
    "minor_too_new",
    "driver_suffices",
    "target_first_cuda",
    "target_last_cuda",
    "ptx_cuda",
    "ptx_driver",
    "ptx_limit_cuda",
    "since",
    "since_driver",
];

pub(crate) fn derive(facts: &mut Facts, context: &str) {
    let version = |name| facts.get(name).and_then(cuda_version);
    let by_number = facts.get("driver").and_then(|number| number.parse::<Driver>().ok());
    let driver = version("driver_cuda").or(by_number.filter(|driver| !driver.beyond_table).map(|d| d.cuda));
    let (package, toolkit) = (version("package_cuda"), version("toolkit"));
    // `cupy-cuda12x` gives the major version only, which says nothing about new GPUs.
    let exact = facts.get("package_cuda").is_none_or(|text| text.len() > 2);
    // A Python package brings its own runtime, whatever nvcc is installed.
    let cuda = package.or(toolkit.filter(|_| facts.get("python").is_none()));
    let compiler = package.filter(|_| exact).or(toolkit);

    facts.set_some("driver_cuda", driver);
    facts.set_some("cuda", cuda.map(|cuda| if exact { cuda.to_string() } else { cuda.major.to_string() }));
    facts.set_some("compiler_cuda", compiler);
    facts.set_some("cuda_driver", cuda.and_then(|cuda| Release::for_major(cuda.major)).map(|r| r.branch));
    if let Some(driver) = driver {
        let needed = cuda.map_or(Release::newest().cuda.major, |cuda| cuda.major);
        flag(facts, "major_too_new", cuda.is_some() && needed > driver.major);
        flag(facts, "driver_suffices", needed <= driver.major);
        flag(facts, "minor_too_new", compiler.is_some_and(|compiler| compiler > driver));
    }
    gpus(facts, context, cuda.filter(|_| exact));
    named_in_error(facts);
}

fn flag(facts: &mut Facts, name: &'static str, holds: bool) {
    facts.set_some(name, holds.then_some(""));
}

/// Reads `12.4`, `12040` as the API gives it, `124` as in a wheel's `cu124`, and `12`.
fn cuda_version(text: &str) -> Option<Version> {
    match text.parse::<u32>() {
        Ok(number @ 1000..) => Some(Version::from_cuda_number(number)),
        Ok(number @ 80..) => Some(Version::new(number as u16 / 10, number as u16 % 10)),
        _ => text.parse().ok(),
    }
}

/// A product name. Data centre names are short, so they count only in capitals.
static PRODUCT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"\b(?:GeForce |Quadro )?(?:RTX|GTX) ?(?:PRO |A)?\d{3,4}(?: ?Ti| SUPER| Ada| Blackwell|M)?\b|\b(?:Quadro|Tesla|NVIDIA) [A-Z]{1,2}\d{1,4}[A-Z]?\b|\bGeForce GT \d+|\bTITAN (?:V|RTX|Xp)\b|\bJetson (?:AGX )?(?:Orin|Xavier|Thor|Nano|TX2)|(?-i:\b(?:[AHV]100|[AH]800|G?[HB]200|G?B300|GB10|L40S?)\b)",
    )
});

fn gpus(facts: &mut Facts, context: &str, cuda: Option<Version>) {
    let mut gpus: Vec<Gpu> = Vec::new();
    for found in PRODUCT.find_iter(context.as_bytes()) {
        let name = context[found.range()].trim_start_matches("NVIDIA ");
        gpus.extend(name.parse::<Gpu>().ok().filter(|gpu| gpus.iter().all(|seen| seen.arch != gpu.arch)));
    }
    if gpus.len() > 1 {
        facts.set("mixed_gpus", listed(&gpus));
        let numbers: Vec<String> = gpus.iter().map(|gpu| gpu.arch.number.to_string()).collect();
        facts.set("mixed_numbers", numbers.join(";"));
        return;
    }
    let stated = facts.get("gpu_stated").and_then(|text| text.replace(", ", ".").parse::<Arch>().ok());
    let Some(arch) = gpus.first().map(|gpu| gpu.arch).or(stated) else { return };
    facts.set_some("gpu", gpus.pop().and_then(|gpu| gpu.name));
    facts.set("gpu_arch", arch);
    facts.set("gpu_number", arch.number);
    facts.set("gpu_virtual", arch.virtual_name());
    facts.set("gpu_capability", arch.capability());
    let built_for = facts.get("built_for").and_then(|text| text.parse::<Arch>().ok());
    flag(facts, "built_above_gpu", built_for.is_some_and(|target| target.number > arch.number));
    let Some(known) = Architecture::of(arch) else { return };
    let first = known.first_toolkit;
    facts.set_some("gpu_last_cuda", known.last_toolkit);
    if known.last_toolkit.is_none() {
        facts.set("gpu_first_cuda", first);
        facts.set("gpu_wheel", format!("cu{}{}", first.major, first.minor));
    }
    flag(facts, "gpu_too_new", cuda.is_some_and(|cuda| cuda < first));
    flag(facts, "gpu_supported", cuda.is_some_and(|cuda| cuda >= first));
}

/// The architecture, PTX version or driver function that the error itself names.
fn named_in_error(facts: &mut Facts) {
    let target = facts.get("target").and_then(|text| text.parse::<Arch>().ok());
    facts.set_some("target", target);
    match target.map(|arch| (arch, Architecture::of(arch))) {
        Some((_, Some(Architecture { last_toolkit: Some(last), .. }))) => facts.set("target_last_cuda", last),
        Some((_, Some(known))) => facts.set("target_first_cuda", known.first_toolkit),
        Some((arch, None)) if arch.major() < 3 => facts.set("target_last_cuda", "8.0 or older"),
        _ => {}
    }
    let release = |name| {
        let ptx: Version = facts.get(name)?.parse().ok()?;
        Release::for_ptx(ptx).filter(|release| release.ptx == ptx)
    };
    let (needed, limit) = (release("ptx"), release("ptx_limit"));
    facts.set_some("ptx_cuda", needed.map(|release| release.cuda));
    facts.set_some("ptx_driver", needed.map(|release| release.branch));
    facts.set_some("ptx_limit_cuda", limit.map(|release| release.cuda));
    let since = facts.get("symbol").and_then(api::function).and_then(|function| function.since);
    facts.set_some("since", since);
    let recent = since.filter(|since| since.major >= 11);
    facts.set_some("since_driver", recent.and_then(Release::at_least).map(|release| release.branch));
}
