use cuvet_image::Version;
use cuvet_sys::Entry;

use crate::Finding;

crate::rule! {
    /// The driver is too old to have a function that the program needs.
    ///
    /// Each CUDA release adds entry points to the driver. A program that loads the driver at run time starts on
    /// an older one, and fails only when it reaches such a function.
    ///
    /// Update the driver to the CUDA version named, or do without that feature.
    pub static MISSING_ENTRY_POINT = Error("missing-entry-point");
}

/// The driver, which supports CUDA `driver`, does not export `entry`.
pub fn missing_entry_point(entry: Entry, driver: Option<Version>) -> Finding {
    let since = Version::from_cuda_number(entry.since());
    let finding = MISSING_ENTRY_POINT
        .finding(format!("the driver has no `{}`, which came with CUDA {since}", entry.symbol()))
        .notes(driver.map(|driver| format!("this driver supports CUDA {driver}")));
    match driver {
        Some(driver) if driver >= since => {
            finding.help("a driver of that version has it: check with `cuvet doctor` which libcuda is loaded")
        }
        _ => finding.help(format!("update the driver to one for CUDA {since} or newer")),
    }
}
