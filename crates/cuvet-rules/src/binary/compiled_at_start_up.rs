use std::collections::BTreeSet;

use cuvet_image::{Image, Kind};

use super::build_settings;
use crate::Finding;
use crate::compat::Target;
use crate::phrase::{bytes, counted, listed};

crate::rule! {
    /// There is no cubin for this GPU, so the driver compiles PTX when the code is first used.
    ///
    /// The code runs, but the first use waits for the compiler: a moment for a few kernels, minutes for a large
    /// library. The result is cached in `~/.nv/ComputeCache`, so a fresh container or a new driver pays again. PTX
    /// for an older architecture also leaves the GPU's newer instructions unused.
    ///
    /// Add a cubin for the GPU with `-gencode`.
    pub(super) static COMPILED_AT_START_UP = Note("compiled-at-start-up");
}

pub(super) fn compiled_at_start_up(loading: &[&Image<'_>], target: &Target) -> Option<Finding> {
    let ptx = || loading.iter().filter(|image| image.kind == Kind::Ptx);
    let size = bytes(ptx().map(|image| image.size).reduce(u64::saturating_add)?);
    let archs = listed(ptx().map(|image| image.arch).collect::<BTreeSet<_>>());
    let modules = counted(ptx().count(), "module");
    let finding = COMPILED_AT_START_UP.finding(format!(
        "on {}, the driver first compiles {size} of PTX for {archs}, in {modules}",
        target.gpu
    ));
    Some(finding.help(format!("to avoid the wait, add {}", build_settings(target.gpu.arch))))
}
