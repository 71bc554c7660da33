//! The rule about a runtime that is too new, applied to the packages of a Python environment.

use super::Machine;
use super::facts::numbers;
use crate::binary::runtime_too_new;
use crate::phrase::listed_up_to;
use crate::{Finding, Severity};

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    let driver = machine.known_driver()?;
    let packages = machine.python.as_ref()?.packages.iter();
    let majors =
        packages.filter_map(|(name, version)| Some((format!("{name} {version}"), major(name, version)?)));
    let (new, fitting): (Vec<_>, Vec<_>) = majors.partition(|(_, major)| *major > driver.cuda.major);
    let newest = new.iter().map(|(_, major)| *major).max()?;
    let finding = runtime_too_new(newest, &driver, machine.all_gpus().next().map(|gpu| gpu.arch))?.note(
        format!("built for CUDA {newest}: {}", listed_up_to(4, new.iter().map(|(package, _)| package))),
    );
    // Beside packages that fit, these may be left over from an earlier installation.
    Some(if fitting.is_empty() { finding } else { finding.with_severity(Severity::Warning) })
}

/// The major version of the runtime that a package holds or needs.
fn major(name: &str, version: &str) -> Option<u16> {
    let two_digits = |text: &str| text.get(..2)?.parse().ok().filter(|major| (10..40).contains(major));
    if name.starts_with("nvidia-cuda-runtime") || ["cuda-bindings", "cuda-python"].contains(&name) {
        u16::try_from(*numbers(version).first()?).ok()
    } else if let Some(rest) = name.strip_prefix("cupy-cuda").or(name.strip_prefix("jax-cuda")) {
        two_digits(rest)
    } else {
        two_digits(version.split_once("+cu")?.1)
    }
}
