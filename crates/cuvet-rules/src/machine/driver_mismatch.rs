use super::facts::numbers;
use super::{CopyKind, Machine};
use crate::{Finding, Location, Severity};

crate::rule! {
    /// libcuda and the kernel module come from different driver versions.
    ///
    /// The two halves of the driver must be of one version; otherwise `cuInit` gives error 803 or 804, and
    /// nvidia-smi says "Driver/library version mismatch". Usually a package update has replaced the libraries
    /// while the old module is still loaded, and a reboot is the fix. Otherwise a copy of libcuda from another
    /// driver, often baked into a container image, comes first on the search path.
    pub(super) static DRIVER_MISMATCH = Error("driver-mismatch");
}

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    let copy = machine.libcuda.loaded.as_ref().filter(|copy| copy.kind == CopyKind::Ordinary)?;
    let (version, module) = (copy.version.as_ref()?, machine.system.kernel_module.as_ref()?);
    if numbers(version) == numbers(module) || machine.driver.init == Some(0) || machine.works() {
        return None;
    }
    let finding = DRIVER_MISMATCH
        .finding(format!("libcuda is version {version}, but the loaded kernel module is {module}"))
        .at(Location::file(&copy.path))
        .notes(machine.driver.init.map(|code| format!("cuInit gives error {code}")));
    let matching = machine.libcuda.shadowed.iter().find(|other| other.version.as_ref() == Some(module));
    Some(match matching {
        Some(other) => finding.note(format!("it shadows {other}, which matches")).help(copy.removal()),
        None if machine.system.container => finding
            .help("remove the driver's packages from the image, and let `--gpus all` mount the host's libraries")
            .help("if the host's driver was just updated, reboot the host"),
        None => finding
            .help("if the driver was just updated, reboot, so that the new module is loaded")
            .help("otherwise remove every NVIDIA driver package, and install one version"),
    })
}

/// With no module to compare with, an older libcuda in front of a newer one is still suspect.
pub(super) fn check_copies(machine: &Machine) -> Option<Finding> {
    let copy = machine.libcuda.loaded.as_ref().filter(|copy| copy.kind == CopyKind::Ordinary)?;
    let version =
        copy.version.as_ref().filter(|_| machine.system.kernel_module.is_none() && !machine.works())?;
    let mut others = machine.libcuda.shadowed.iter();
    let newer = others.find(|other| other.version.as_ref().is_some_and(|v| numbers(v) > numbers(version)))?;
    Some(
        DRIVER_MISMATCH
            .finding(format!("libcuda {version} shadows a newer one"))
            .with_severity(Severity::Warning)
            .at(Location::file(&copy.path))
            .note(format!("it shadows {newer}"))
            .note("only the one that matches the kernel module can work")
            .help(copy.removal()),
    )
}
