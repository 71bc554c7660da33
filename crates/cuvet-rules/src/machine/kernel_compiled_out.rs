use std::collections::{BTreeMap, BTreeSet};

use cuvet_image::Arch;
use cuvet_image::names::Name;

use crate::Finding;
use crate::compat::Gpu;
use crate::phrase::{counted, listed, listed_up_to};

crate::rule! {
    /// A module loads on this GPU, but without kernels that it has for other architectures.
    ///
    /// A kernel inside `#if __CUDA_ARCH__ >= 800` does not exist in the image for an older GPU. The module loads,
    /// and only the look-up of that kernel fails, with error 500, "named symbol not found". Kernels for bfloat16
    /// and FP8 are the usual case. That is often meant, so this is a note.
    ///
    /// Finding it means unpacking images, so `check` looks only in files with at most 4 MiB of device code;
    /// `cuvet inspect --symbols` shows it for any file.
    pub(super) static KERNEL_COMPILED_OUT = Note("kernel-compiled-out");
}

/// The kernels of each image of a module, with the index of the image that the driver chooses.
pub type ModuleKernels<'a> = (&'a [(Arch, BTreeSet<String>)], usize);

/// The kernels that the chosen images lack, and the other images of their modules have.
pub fn kernel_compiled_out<'a>(
    modules: impl Iterator<Item = ModuleKernels<'a>>,
    gpu: &Gpu,
) -> Option<Finding> {
    let mut absent = BTreeMap::<&String, BTreeSet<Arch>>::new();
    for (images, chosen) in modules {
        for (arch, kernels) in images {
            for kernel in kernels.difference(&images[chosen].1) {
                absent.entry(kernel).or_default().insert(*arch);
            }
        }
    }
    let (_, architectures) = absent.first_key_value()?;
    let names = absent.keys().map(|symbol| format!("`{}`", Name::of(symbol).name()));
    Some(
        KERNEL_COMPILED_OUT
            .finding(format!("the code for {gpu} lacks {}: {}", counted(absent.len(), "kernel"), listed_up_to(3, names)))
            .note(format!("built only for {}, probably behind a test of __CUDA_ARCH__", listed(architectures)))
            .note("looking one up gives error 500, \"named symbol not found\"")
            .help("on this GPU use kernels that it has, such as those for other data types, or move to a GPU that it is built for"),
    )
}
