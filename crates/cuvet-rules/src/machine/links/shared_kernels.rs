use cuvet_image::names::Name;

use super::short;
use crate::phrase::{counted, listed, listed_up_to};
use crate::{Finding, Location};

crate::rule! {
    /// Libraries that each hold a static CUDA runtime export the same kernel as a weak symbol.
    ///
    /// A template kernel, or a launcher such as Thrust's and CUB's, is compiled into every library that uses it,
    /// and the loader binds them all to the first copy. That copy belongs to the first library's runtime, which
    /// knows nothing of the second's kernels and launch settings. The launch fails with "invalid device function"
    /// or does nothing, and only when both libraries are in one process.
    ///
    /// Hide the symbols, or let the libraries share one runtime.
    pub(in crate::machine) static SHARED_KERNELS = Warning("shared-kernels");
}

/// Kernels and launchers that the same libraries all export weakly.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SharedKernels {
    /// The libraries.
    pub files: Vec<String>,
    /// The symbols.
    pub symbols: Vec<String>,
}

pub(super) fn check(shared: &SharedKernels) -> Finding {
    let files = listed(shared.files.iter().map(|file| short(file)));
    let names = shared.symbols.iter().map(|symbol| {
        let name = Name::of(symbol);
        format!("`{}`", if name.name().len() > 80 { name.base() } else { name.name() })
    });
    let count = counted(shared.symbols.len(), "weak kernel symbol");
    let mut finding = SHARED_KERNELS
        .finding(format!("{files} each hold a static CUDA runtime, and share {count}"))
        .note(format!("shared: {}", listed_up_to(3, names)))
        .note("in one process all use the first copy, so a launch reaches the wrong runtime and fails")
        .help("hide them: compile with `-Xcompiler -fvisibility=hidden`, or link with `-Xlinker -Bsymbolic`")
        .help("or use the shared runtime in all: `-cudart shared` (CMake: CUDA_RUNTIME_LIBRARY Shared)");
    finding.locations.extend(shared.files.iter().map(Location::file));
    finding
}
