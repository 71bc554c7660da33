use cuvet_image::{Arch, Suffix, Version};

use super::{Build, Diagnostic, Stage};
use crate::Finding;
use crate::compat::{ARCHITECTURES, Architecture, Gpu};
use crate::phrase::listed;

crate::rule! {
    /// The compiler does not have the architecture that is asked for.
    ///
    /// Each release of CUDA adds the newest GPUs, and a major release drops the oldest: CUDA 13 starts at
    /// sm_75. A compiler that is older than the GPU can still make PTX for the newest architecture that it has,
    /// which the driver then compiles. For a GPU that was dropped, only an older CUDA helps.
    pub(super) static UNSUPPORTED_ARCHITECTURE = Error("unsupported-architecture");
}

fn first_toolkit(known: &Architecture, arch: Arch) -> Version {
    known.first_toolkit.max(match arch.suffix {
        Suffix::None => known.first_toolkit,
        Suffix::Exact => Version::new(12, 0),
        Suffix::Family => Version::new(12, 9),
    })
}

/// The table's entry, unless the suffix is one that this architecture never had.
fn known(arch: Arch) -> Option<&'static Architecture> {
    let least = match arch.suffix {
        Suffix::None => 0,
        Suffix::Exact => 90,
        Suffix::Family => 100,
    };
    Architecture::of(arch).filter(|_| arch.number >= least)
}

/// Whether the compilers of a CUDA release are known to have an architecture.
pub fn compiles_for(cuda: Version, arch: Arch) -> bool {
    known(arch)
        .is_some_and(|known| first_toolkit(known, arch) <= cuda && known.dropped_before(cuda.major).is_none())
}

/// For a GPU that is newer than a CUDA release, the newest architecture whose PTX that release can make.
pub fn ptx_fallback(cuda: Version, gpu: Arch) -> Option<Arch> {
    let older = ARCHITECTURES.iter().filter(|known| known.arch < gpu && !known.tegra).map(|known| known.arch);
    older.filter(|arch| compiles_for(cuda, *arch)).max().filter(|_| !compiles_for(cuda, gpu))
}

/// Reads a target: an architecture, or a GPU's name. A GPU has no suffix, but a target such as `sm_90a` keeps its own.
pub fn parse_target(name: &str) -> Result<Arch, String> {
    name.parse().or_else(|_| name.parse::<Gpu>().map(|gpu| gpu.arch))
}

/// The finding for a target whose name means nothing to cuvet.
pub fn unknown_architecture(name: &str, why: &str) -> Finding {
    UNSUPPORTED_ARCHITECTURE.finding(format!("cannot compile for `{name}`")).help(why)
}

pub(super) fn check(diagnostic: &Diagnostic, build: &Build) -> Option<Finding> {
    let phrases = [
        "Unsupported gpu architecture",
        "invalid value for --gpu-arch",
        "option 'gpu-arch",
        "option 'gpu-name'",
    ];
    if diagnostic.stage == Stage::Source || !diagnostic.says(&phrases) || diagnostic.says(&["redefinition"]) {
        return None;
    }
    let lacking =
        build.archs.iter().find(|arch| build.version.is_none_or(|cuda| !compiles_for(cuda, **arch)));
    let named = diagnostic.quoted().and_then(|name| name.parse().ok());
    let arch: Option<Arch> = named.or(lacking.copied());
    let name = arch.map(|arch| arch.to_string()).or(diagnostic.quoted().map(str::to_owned));
    let message = format!(
        "{} cannot compile for {}",
        build.compiler_name(),
        name.as_deref().unwrap_or("this architecture")
    );
    let all = ARCHITECTURES.iter().map(|known| known.arch);
    let offer =
        build.version.map(|cuda| format!("it has {}", listed(all.filter(|arch| compiles_for(cuda, *arch)))));
    let finding = UNSUPPORTED_ARCHITECTURE.finding(message).notes(offer);
    let Some((arch, known)) = arch.and_then(|arch| Some((arch, known(arch)?))) else {
        return Some(finding.help("check the name; if it is that of a new GPU, install a newer CUDA"));
    };
    let first = first_toolkit(known, arch);
    Some(match known.last_toolkit.filter(|_| build.version.is_none_or(|cuda| cuda >= first)) {
        Some(last) => finding
            .note(format!("{arch} ({}) was dropped after CUDA {last}", known.examples))
            .help(format!("for that GPU, install CUDA {last} or older")),
        None => {
            let finding = finding
                .note(format!("{arch} ({}) is newer than this compiler", known.examples))
                .help(format!("install CUDA {first} or newer"));
            let older = build.version.and_then(|cuda| ptx_fallback(cuda, arch));
            let ptx = older.map(|older| {
                format!("or make PTX for {}, which the driver compiles for the GPU", older.virtual_name())
            });
            ptx.into_iter().fold(finding, Finding::help)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;
    use super::{Arch, Version};

    #[test]
    fn says_which_release_has_it() {
        let archs = [Arch::new(89)];
        let build = Build {
            archs: &archs,
            version: Some(Version::new(11, 7)),
            ..build("", Compiler::Nvrtc, Caller::CuPy)
        };
        let invalid = said(Stage::Options, "invalid value for --gpu-architecture (-arch)");
        insta::assert_snapshot!(super::check(&invalid, &build).unwrap());
        assert_eq!(super::check(&said(Stage::Options, "invalid value for --std(-std)"), &build), None);
    }

    #[test]
    fn only_a_gpu_newer_than_the_compiler_falls_back_on_ptx() {
        assert_eq!(ptx_fallback(Version::new(12, 4), Arch::new(120)), Some(Arch::new(90)));
        assert_eq!(ptx_fallback(Version::new(13, 0), Arch::new(90)), None);
        assert_eq!(ptx_fallback(Version::new(13, 0), Arch::new(61)), None);
    }
}
