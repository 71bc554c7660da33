use cuvet_image::Version;

use super::short;
use crate::compat::{Driver, Release};
use crate::phrase::{counted, listed_up_to};
use crate::{Finding, Location, Severity};

crate::rule! {
    /// A file uses a driver function that the target's driver is too old to have.
    ///
    /// libcuda gains functions with each release, and the runtime's compatibility within a major version does
    /// not extend to them. `cuda.h` also renames calls: built with CUDA 13, `cuCtxCreate` is `cuCtxCreate_v4`.
    /// The loader then says "undefined symbol". Bindings that look up every function at start-up, as some
    /// versions of cudarc do, fail on the first that is missing, even if the program never calls it.
    ///
    /// Update the driver, or build for the driver's CUDA version. Code that can do without a function should get
    /// it from `cuGetProcAddress`.
    pub(in crate::machine) static DRIVER_FUNCTION = Error("missing-driver-function");
}

/// How a file gets at the driver's functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// It imports them.
    Linked,
    /// It imports them, but is a part of a package that may never be loaded.
    LinkedOptionally,
    /// It has their names, and cudarc's code that looks them all up at once.
    LookedUpTogether,
    /// It has their names, and opens the driver itself.
    LookedUp,
    /// It has their names, in bindings that look each up when it is first called.
    LookedUpLazily,
}

/// The driver functions that one file uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverUse {
    /// The file.
    pub file: String,
    /// How it gets them.
    pub binding: Binding,
    /// Each symbol, with the CUDA version of the first driver that has it.
    pub functions: Vec<(String, Version)>,
}

pub(super) fn check(used: &DriverUse, driver: &Driver) -> Option<Finding> {
    let mut lacking: Vec<_> = used.functions.iter().filter(|(_, since)| *since > driver.cuda).collect();
    lacking.sort();
    let newest = lacking.iter().map(|(_, since)| *since).max().filter(|_| !driver.beyond_table)?;
    let (severity, verb, effect) = match used.binding {
        Binding::Linked => (Severity::Error, "calls", "the loader stops it with \"undefined symbol\""),
        Binding::LinkedOptionally => {
            (Severity::Warning, "calls", "loading it fails with \"undefined symbol\"")
        }
        Binding::LookedUpTogether => {
            (Severity::Warning, "looks up", "its cudarc bindings load every function at start-up, and panic")
        }
        Binding::LookedUp => {
            (Severity::Warning, "looks up", "it gets a null pointer, which it may not expect")
        }
        Binding::LookedUpLazily => (Severity::Note, "has bindings for", "only a call to one of them fails"),
    };
    let each = listed_up_to(16, lacking.iter().map(|(name, since)| format!("{name} (CUDA {since})")));
    let (functions, list) = match lacking.len() {
        ..=2 => (each, None),
        count => (counted(count, "driver function"), Some(format!("they are {each}"))),
    };
    let cuda = driver.cuda;
    let rebuild = match used.binding {
        Binding::LookedUpTogether | Binding::LookedUpLazily => {
            format!("or build with cudarc's feature `cuda-{}0{}0`, or an older one", cuda.major, cuda.minor)
        }
        _ => format!("or use a build made with CUDA {cuda} or older"),
    };
    Some(
        DRIVER_FUNCTION
            .finding(format!("{} {verb} {functions}, which {driver} lacks", short(&used.file)))
            .with_severity(severity)
            .at(Location::file(&used.file))
            .notes(list)
            .note(effect)
            .help(format!("update to {}", Release::driver_phrase(Release::at_least(newest))))
            .help(rebuild),
    )
}
