use super::Compilers;
use crate::{Finding, Location};

crate::rule! {
    /// nvcc is installed, but the host compiler that it runs is not on `PATH`.
    ///
    /// nvcc needs a C++ compiler even for code that is only for the GPU: it preprocesses with it. So PyCUDA and
    /// other tools that call nvcc need one too. On Windows that is Visual Studio's `cl.exe`, which is on `PATH`
    /// only in a developer prompt. `-ccbin` or `NVCC_CCBIN` names a compiler that lies elsewhere.
    pub(super) static NO_HOST_COMPILER = Warning("no-host-compiler");
}

pub(super) fn check(compilers: &Compilers) -> Option<Finding> {
    let (name, fix) = match compilers.host_family.as_str() {
        _ if compilers.host.is_some() => return None,
        "msvc" => (
            "cl.exe",
            "install the Visual Studio C++ Build Tools, and work in an x64 Native Tools prompt (vcvars64.bat)",
        ),
        _ => ("gcc", "install g++ (build-essential, gcc-c++, or conda's gxx)"),
    };
    Some(
        NO_HOST_COMPILER
            .finding(format!("nvcc cannot compile anything: its host compiler {name} is not on PATH"))
            .at(Location::file(&compilers.nvcc.path))
            .help(fix)
            .help("or name one with `-ccbin` or NVCC_CCBIN"),
    )
}
