use std::fmt::Display;

use super::Compiler;
use crate::Finding;

crate::rule! {
    /// The CUDA compiler that is needed is not installed, or cannot be run.
    ///
    /// cuvet looks in CUDA toolkits, conda environments and NVIDIA's wheels, and takes the compiler and its
    /// headers from one installation. `CUDA_HOME` names the one to prefer, and `cuvet doctor` lists those found.
    /// Nothing was compiled, so the exit status is 2.
    pub static NO_COMPILER = Error("no-compiler");
}

/// The finding for a machine without `compiler`. The install command is for CUDA `major`.
pub fn no_compiler(compiler: Compiler, major: Option<u16>) -> Finding {
    let major = major.unwrap_or(13).clamp(12, 13);
    let (wheels, conda) = match compiler {
        Compiler::Nvrtc => {
            let parts = if major > 12 { "nvrtc,cudart,cccl,crt" } else { "nvrtc,cudart,cccl,nvcc" };
            (Some(parts), "cuda-nvrtc cuda-cudart-dev cuda-cccl")
        }
        // CUDA 12's wheel of that name holds no nvcc.
        Compiler::Nvcc => ((major > 12).then_some("nvcc,cudart,cccl"), "cuda-nvcc"),
    };
    let pip =
        wheels.map(|parts| format!("install it with `pip install \"cuda-toolkit[{parts}]=={major}.*\"`"));
    let conda = format!("with `conda install -c conda-forge {conda} cuda-version={major}`");
    let conda = format!("{} {conda}", if pip.is_some() { "or" } else { "install it" });
    let finding =
        NO_COMPILER.finding(format!("{compiler} is in no CUDA toolkit, conda environment or wheel here"));
    pip.into_iter().fold(finding, Finding::help).help(conda).help("or set CUDA_HOME to a toolkit that has it")
}

/// The finding for a compiler that is there but did not do its work.
pub fn compiler_failed(compiler: Compiler, cause: impl Display) -> Finding {
    NO_COMPILER.finding(format!("cannot run {compiler}: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offers_wheels_only_where_they_hold_the_compiler() {
        insta::assert_snapshot!(no_compiler(Compiler::Nvrtc, Some(12)));
        assert!(!no_compiler(Compiler::Nvcc, Some(12)).help.unwrap().contains("pip"));
    }
}
