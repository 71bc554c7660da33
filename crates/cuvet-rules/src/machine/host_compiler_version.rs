use super::Compilers;
use crate::{Finding, Location};

crate::rule! {
    /// The host compiler is newer than nvcc accepts.
    ///
    /// Each toolkit's `crt/host_config.h` stops the build with "unsupported GNU version" (or clang version) for a
    /// compiler newer than it knows; cuvet reads the limit from that header. Install an older compiler beside the
    /// system's and name it with `-ccbin`, or move to a newer toolkit. `-allow-unsupported-compiler` skips the
    /// test, but nvcc often fails on the newer standard library.
    pub(super) static HOST_COMPILER_VERSION = Warning("host-compiler-version");
}

pub(super) fn check(compilers: &Compilers) -> Option<Finding> {
    let (host, limit) = (compilers.host.as_ref()?, compilers.host_limit?);
    let version = host.version.filter(|version| version.major > limit)?;
    let family = &compilers.host_family;
    let nvcc = compilers.nvcc.version.map_or("nvcc".into(), |version| format!("nvcc {version}"));
    let older = format!("{}-{limit}", if family == "clang" { "clang++" } else { "g++" });
    Some(
        HOST_COMPILER_VERSION
            .finding(format!(
                "{nvcc} accepts {family} up to {limit}, but the host compiler is {family} {version}"
            ))
            .at(Location::file(&host.path))
            .help(format!(
                "install {older}, and pass `-ccbin {older}` or set NVCC_CCBIN (CUDAHOSTCXX for CMake)"
            ))
            .help("or use a newer CUDA toolkit"),
    )
}
