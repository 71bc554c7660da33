use super::{Undefined, short};
use crate::phrase::listed_up_to;
use crate::{Finding, Location};

crate::rule! {
    /// Relocatable device code was linked into a library without the device-link step.
    ///
    /// An object compiled with `-rdc=true` or `-dc` calls `__cudaRegisterLinkedBinary_...` when it is loaded, and
    /// only the output of `nvcc -dlink` defines that. A host linker lets a shared library leave it undefined, so
    /// the build succeeds and loading fails.
    ///
    /// Link with nvcc, add the `-dlink` object to the host link, or compile without separable compilation.
    pub(in crate::machine) static MISSING_DEVICE_LINK = Error("missing-device-link");
}

pub(super) fn check(code: &Undefined) -> Finding {
    MISSING_DEVICE_LINK
        .finding(format!(
            "{} holds relocatable device code (-rdc), but had no device link",
            short(&code.file)
        ))
        .at(Location::file(&code.file))
        .note(format!("loading it fails with \"undefined symbol\": {}", listed_up_to(2, &code.symbols)))
        .help("run `nvcc -dlink -Xcompiler -fPIC *.o -o link.o` and link that in too, or link with nvcc")
        .help("CMake: set CUDA_RESOLVE_DEVICE_SYMBOLS ON on this target; PyTorch: CUDAExtension(dlink=True)")
}
