use super::Machine;
use crate::compat::{Architecture, Release};
use crate::{Finding, Location, Severity};

crate::rule! {
    /// What this machine's nvcc builds does not suit this machine's driver or GPU.
    ///
    /// Programs from a toolkit of a newer major version than the driver's fail with error 35. Within a major
    /// version their cubins run but their PTX does not (error 222), so they must be built for the GPU's exact
    /// architecture. A toolkit also builds only for the GPUs of its time: a newer GPU needs PTX, and one that was
    /// dropped needs an older toolkit. None of this concerns wheels, which are not built by this nvcc.
    pub(super) static TOOLKIT_FIT = Warning("toolkit-fit");
}

pub(super) fn check_driver(machine: &Machine) -> Option<Finding> {
    let nvcc = &machine.compilers.as_ref()?.nvcc;
    let (version, driver) = (nvcc.version?, machine.known_driver()?);
    let finding = |effect: &str| {
        TOOLKIT_FIT
            .finding(format!("nvcc {version} is newer than {driver}: {effect}"))
            .at(Location::file(&nvcc.path))
    };
    if version.major > driver.cuda.major {
        let needed = Release::driver_phrase(Release::for_major(version.major));
        let fix = format!("update to {needed}, or build with a CUDA {} toolkit", driver.cuda.major);
        return Some(finding("what it builds fails here with error 35").help(fix));
    }
    (Release::at_least(version)?.ptx > driver.release()?.ptx).then(|| {
        finding("its cubins run here, but its PTX gives error 222")
            .with_severity(Severity::Note)
            .help("build for this GPU's own architecture, with `-arch=native`")
    })
}

pub(super) fn check_gpus(machine: &Machine) -> Option<Finding> {
    let nvcc = &machine.compilers.as_ref()?.nvcc;
    let version = nvcc.version?;
    let finding = machine.targets().into_iter().find_map(|target| {
        let (known, gpu) = (Architecture::of(target.gpu.arch)?, target.gpu);
        if version < known.first_toolkit {
            let finding =
                TOOLKIT_FIT.finding(format!("nvcc {version} is older than {gpu}, and makes no cubin for it"));
            let fix = format!("install CUDA {} or newer, or embed PTX", known.first_toolkit);
            return Some(finding.with_severity(Severity::Note).help(fix));
        }
        let last = known.dropped_before(version.major)?;
        Some(
            TOOLKIT_FIT
                .finding(format!("nvcc {version} has dropped {gpu}"))
                .help(format!("build with CUDA {last}")),
        )
    });
    Some(finding?.at(Location::file(&nvcc.path)))
}
