use crate::Finding;
use crate::compat::{Architecture, Release, Target};

crate::rule! {
    /// The driver does not run this GPU at all.
    ///
    /// A GPU needs a driver at least as new as itself, and old GPUs are dropped: branch 470 is the last for Kepler,
    /// and 580 the last for Maxwell, Pascal and Volta. With such a pair no CUDA program finds a device, however it
    /// was built.
    ///
    /// Install a driver from the range that the message gives.
    pub(super) static UNSUPPORTED_GPU = Error("unsupported-gpu");
}

/// Judges the target itself.
pub fn unsupported_gpu(target: &Target) -> Option<Finding> {
    let (known, driver) = (Architecture::of(target.gpu.arch)?, target.driver.as_ref()?);
    let first = known.first_driver().filter(|_| !known.tegra)?;
    if driver.cuda < first.cuda {
        let finding = UNSUPPORTED_GPU.finding(format!("{driver} is older than {}", target.gpu));
        return Some(finding.help(format!("install {}", Release::driver_phrase(Some(first)))));
    }
    let last =
        known.last_driver.filter(|last| driver.release().is_some_and(|release| release.branch > *last))?;
    let finding = UNSUPPORTED_GPU.finding(format!("{driver} has dropped {}", target.gpu));
    Some(finding.help(format!("install a driver of branch {last}, the last that runs this GPU")))
}
