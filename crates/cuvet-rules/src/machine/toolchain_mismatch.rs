use super::{Compilers, Tool};
use crate::{Finding, Location, Severity};

crate::rule! {
    /// The parts of the CUDA compiler come from different releases.
    ///
    /// nvcc runs `cicc` to make PTX and `ptxas` to assemble it. A ptxas older than cicc stops every build with
    /// "Unsupported .version". With pip this happens easily, since `nvidia-cuda-nvcc` does not pin `nvidia-nvvm`:
    /// pin both to one release.
    ///
    /// nvcc prefers the ptxas beside it, but JAX and other tools may take the first on `PATH`.
    pub(super) static TOOLCHAIN_MISMATCH = Error("toolchain-mismatch");
}

pub(super) fn check(compilers: &Compilers) -> Option<Finding> {
    let known = |tool: &Option<Tool>| tool.as_ref().and_then(|tool| Some((tool.version?, tool.path.clone())));
    let nvcc = compilers.nvcc.version?;
    let (writer, version) = known(&compilers.cicc).map_or(("nvcc", nvcc), |(version, _)| ("cicc", version));
    if let Some((ptxas, path)) = known(&compilers.ptxas).filter(|(ptxas, _)| *ptxas < version) {
        let fix = match compilers.nvcc.path.contains("-packages") || compilers.nvcc.path.contains("nvidia/cu")
        {
            true => format!(
                "pin the wheels to one release: `pip install \"nvidia-nvvm=={ptxas}.*\" \"nvidia-cuda-crt=={ptxas}.*\"`"
            ),
            false => format!("install all of CUDA {version} again, and put its bin folder first in PATH"),
        };
        return Some(
            TOOLCHAIN_MISMATCH
                .finding(format!("nvcc runs ptxas {ptxas} on PTX from {writer} {version}"))
                .at(Location::file(path))
                .notes(compilers.cicc.as_ref().map(|cicc| format!("cicc (NVVM) is {}", cicc.path)))
                .note("builds stop with \"Unsupported .version\"")
                .help(fix),
        );
    }
    let (other, path) = known(&compilers.other_ptxas).filter(|(other, _)| *other != nvcc)?;
    Some(
        TOOLCHAIN_MISMATCH
            .finding(format!("the ptxas on PATH is from CUDA {other}, but nvcc is from {nvcc}"))
            .with_severity(if other < nvcc { Severity::Warning } else { Severity::Note })
            .at(Location::file(path))
            .note("nvcc uses its own; a tool that takes ptxas from PATH gets this one")
            .help("put one toolkit's bin folder first in PATH"),
    )
}
