use super::Nvrtc;
use crate::compat::{ARCHITECTURES, Architecture, Gpu};
use crate::{Finding, Location, Severity};

crate::rule! {
    /// NVRTC cannot compile for the GPU: it is older than the GPU, or has dropped it.
    ///
    /// Frameworks compile some kernels when they are first used, for the architecture of the GPU at hand. An NVRTC
    /// that does not know it says "invalid value for --gpu-architecture (-arch)". The precompiled kernels may
    /// work, so only some operations fail. The NVRTC that counts is the one that the package loads, usually its
    /// own; a newer toolkit on the machine does not help.
    pub(in crate::machine) static NVRTC_ARCHITECTURE = Warning("nvrtc-architecture");
}

pub(super) fn check(nvrtcs: &[Nvrtc], gpu: &Gpu) -> Vec<Finding> {
    let mut findings: Vec<_> = nvrtcs.iter().filter_map(|nvrtc| check_one(nvrtc, gpu)).collect();
    if findings.len() < nvrtcs.len() {
        for finding in &mut findings {
            finding.severity = Severity::Note;
            finding.notes.push("another copy of NVRTC here can; it depends on which is loaded".into());
        }
    }
    findings
}

fn check_one(Nvrtc { path, version }: &Nvrtc, gpu: &Gpu) -> Option<Finding> {
    let known = Architecture::of(gpu.arch)?;
    let finding = |message: String| {
        NVRTC_ARCHITECTURE
            .finding(message)
            .at(Location::file(path))
            .note("compiling for it gives \"invalid value for --gpu-architecture (-arch)\"")
    };
    let first = known.first_toolkit;
    if *version < first {
        let usable =
            |other: &&Architecture| other.first_toolkit <= *version && other.arch < gpu.arch && !other.tegra;
        let finding = finding(format!("NVRTC {version} is older than {gpu}, which needs CUDA {first}"))
            .help(format!("install a build for CUDA {first} or newer"));
        return Some(match ARCHITECTURES.iter().rfind(usable) {
            Some(older) => finding.help(format!("or compile to PTX for {}", older.arch.virtual_name())),
            None => finding,
        });
    }
    let last = known.dropped_before(version.major)?;
    Some(
        finding(format!("NVRTC {version} has dropped {gpu}"))
            .help(format!("install a build for CUDA {last} or older")),
    )
}
