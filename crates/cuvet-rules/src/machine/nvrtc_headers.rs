use super::Machine;
use crate::{Finding, Location};

crate::rule! {
    /// NVRTC is installed without the CUDA headers of its major version.
    ///
    /// NVRTC brings no headers. Kernels that include `cuda_fp16.h` or `cooperative_groups.h`, as CuPy's own do,
    /// fail with "cannot open source file" or "could not open source file". Runtime-only container images and a
    /// lone NVRTC wheel both lack them. The runtime's wheel and development package have them.
    pub(super) static NVRTC_HEADERS = Warning("nvrtc-headers");
}

pub(super) fn check(machine: &Machine) -> Option<Finding> {
    machine.toolkits.iter().find_map(|toolkit| {
        let nvrtc = toolkit.nvrtc.as_ref()?;
        let version = nvrtc.version?;
        let mut with_headers = machine.toolkits.iter().filter(|other| other.headers);
        if with_headers.any(|other| other.version.is_none_or(|other| other.major == version.major)) {
            return None;
        }
        let suffix = if version.major < 13 { format!("-cu{}", version.major) } else { String::new() };
        let fix = match toolkit.kind.as_str() {
            "wheels" => format!("run `pip install \"nvidia-cuda-runtime{suffix}=={version}.*\"`"),
            "conda" => format!("run `conda install -c conda-forge cuda-cudart-dev cuda-version={version}`"),
            _ => {
                format!("install cuda-cudart-dev-{}-{}, or use a `devel` image", version.major, version.minor)
            }
        };
        Some(
            NVRTC_HEADERS
                .finding(format!(
                    "NVRTC {version} is installed, but the headers of CUDA {} are not",
                    version.major
                ))
                .at(Location::file(&nvrtc.path))
                .note("a kernel that includes cuda_fp16.h or another CUDA header will not compile")
                .help(fix),
        )
    })
}
