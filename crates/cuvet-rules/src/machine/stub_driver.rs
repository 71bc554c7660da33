use super::{CopyKind, LibraryCopy, Machine, Resolution};
use crate::{Finding, Location};

crate::rule! {
    /// The libcuda that loads is a toolkit's stub, not the driver.
    ///
    /// Toolkits carry a `stubs/libcuda.so` so that programs link on machines with no driver. Each of its
    /// functions returns error 34, `CUDA_ERROR_STUB_LIBRARY`. It is loaded when its folder is on
    /// `LD_LIBRARY_PATH`, in a run path or in `ld.so.conf`.
    ///
    /// Give the folder to the linker alone, with `-L` or `LIBRARY_PATH`.
    pub static STUB_DRIVER = Error("stub-driver");
}

/// The finding for a driver library that answered with error 34; `copy` is that library, if it is known.
pub fn stub_driver(copy: Option<&LibraryCopy>) -> Finding {
    let finding = STUB_DRIVER
        .finding("the libcuda that loads is the toolkit's stub, not the driver")
        .notes(copy.map(|copy| format!("the loader finds it {}", copy.reason)))
        .note("the stub is for linking only: every call returns error 34, CUDA_ERROR_STUB_LIBRARY");
    match copy {
        Some(copy) => finding.at(Location::file(&copy.path)).help(copy.removal()),
        None => {
            finding.help("remove the `stubs` folder from LD_LIBRARY_PATH and from the program's run path")
        }
    }
}

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    let looks_like_one = machine.libcuda.loaded.as_ref().is_some_and(|copy| copy.kind == CopyKind::Stub);
    machine
        .driver
        .init
        .map_or(looks_like_one, |code| code == 34)
        .then(|| in_front_of_driver(&machine.libcuda))
}

pub(super) fn in_front_of_driver(libcuda: &Resolution) -> Finding {
    let driver = libcuda.shadowed.iter().find(|copy| copy.kind != CopyKind::Stub);
    stub_driver(libcuda.loaded.as_ref()).note(match driver {
        Some(copy) => format!("it shadows {copy}"),
        None => "no real driver lies behind it on this machine".into(),
    })
}
