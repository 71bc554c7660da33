use crate::Finding;
use crate::compat::Target;
use crate::phrase::counted;

crate::rule! {
    /// A file does not suit this GPU and driver, but it is one of several that its package chooses among.
    ///
    /// Files in a wheel or folder whose paths differ only in a CUDA version or an architecture, such as
    /// `libops_cuda118.so` and `libops_cuda130.so`, are alternatives, and the best one decides the verdict. So are
    /// loose cubins, fatbins and PTX files in a wheel or an installed package.
    ///
    /// To judge such a file alone, give its path to `cuvet check`.
    pub(super) static ALTERNATIVE_BUILD = Note("alternative-build");
}

/// For `count` builds that fare worse than the one at `best`.
pub fn alternative_builds(count: usize, best: &str, target: &Target) -> Finding {
    ALTERNATIVE_BUILD.finding(format!(
        "{} set aside for {}: {best} suits it better",
        counted(count, "alternative build"),
        target.gpu
    ))
}

/// For `count` loose images of a package that do not load.
pub fn loose_images(count: usize, target: &Target) -> Finding {
    ALTERNATIVE_BUILD.finding(format!(
        "{} set aside for {}: packages choose among these themselves",
        counted(count, "loose image"),
        target.gpu
    ))
}
