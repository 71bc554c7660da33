//! The machine that `check` judges against when no GPU is given.

use cuvet_rules::compat::{Driver, Gpu};

/// This machine's GPUs and, if it has any, its driver.
pub(super) fn gpus_and_driver() -> (Vec<Gpu>, Option<Driver>) {
    let gpus = cuvet_host::probe::gpus().into_iter().map(|gpu| Gpu { name: Some(gpu.name), arch: gpu.arch });
    (gpus.collect(), None)
}
