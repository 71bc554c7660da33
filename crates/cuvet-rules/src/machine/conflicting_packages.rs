use super::Python;
use crate::Finding;
use crate::phrase::listed;

crate::rule! {
    /// Two Python packages install different builds into the same files.
    ///
    /// `cupy-cuda12x` and `cupy-cuda13x`, `onnxruntime` and `onnxruntime-gpu`, or the `-cu12` and `-cu13` wheels
    /// of cuDNN or NCCL have different names, so pip installs both, and the later overwrites the earlier.
    /// Removing only one then deletes files of the other: remove both, and install the one that you need.
    pub(super) static CONFLICTING_PACKAGES = Warning("conflicting-packages");
}

/// Packages whose names start with one of these share their files.
const SHARING: [&str; 5] = ["cupy", "onnxruntime", "nvidia-cudnn", "nvidia-nccl", "nvidia-cusparselt"];

pub(super) fn check(python: &Python) -> impl Iterator<Item = Finding> {
    SHARING.into_iter().filter_map(|stem| {
        let is_build = |name: &&str| {
            name.strip_prefix(stem)
                .is_some_and(|rest| ["", "-gpu"].contains(&rest) || rest.starts_with("-cu"))
        };
        let names: Vec<_> = python.packages.keys().map(String::as_str).filter(is_build).collect();
        (names.len() > 1).then(|| {
            CONFLICTING_PACKAGES
                .finding(format!("{} are installed over each other", listed(&names)))
                .help(format!("run `pip uninstall {}`, then install the one that you need", names.join(" ")))
        })
    })
}
