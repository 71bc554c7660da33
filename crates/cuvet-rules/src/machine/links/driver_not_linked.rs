use super::{Setting, Undefined, short};
use crate::phrase::listed_up_to;
use crate::{Finding, Location, Severity};

crate::rule! {
    /// A file calls the driver API, but neither it nor anything that it loads links libcuda.
    ///
    /// The linker lets a shared library leave symbols undefined, so the build succeeds and loading fails with
    /// "undefined symbol: cu...". Linking the runtime does not help: it opens libcuda privately. The library
    /// works only in a program that links libcuda itself.
    ///
    /// Link with `-lcuda`, after the object files. The toolkit's `stubs` folder serves on a machine with no driver.
    pub(in crate::machine) static DRIVER_NOT_LINKED = Warning("driver-not-linked");
}

pub(super) fn check(calls: &Undefined) -> Finding {
    let functions = listed_up_to(3, &calls.symbols);
    DRIVER_NOT_LINKED
        .finding(format!("{} calls {functions}, but does not link libcuda", short(&calls.file)))
        .with_severity(if calls.setting == Setting::Program { Severity::Error } else { Severity::Warning })
        .at(Location::file(&calls.file))
        .note("it fails with \"undefined symbol\" unless the program that loads it links libcuda")
        .help("link it with `-lcuda` (CMake: CUDA::cuda_driver; setuptools: libraries=[\"cuda\"])")
}
