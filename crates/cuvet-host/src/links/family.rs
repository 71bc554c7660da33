//! NVIDIA's libraries, known by their file names and their symbols.

/// A library, through all its versions.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Family {
    /// The file name without `lib`, version and extension. Parts of it add `_something`.
    pub(super) stem: &'static str,
    pub(super) product: &'static str,
    /// The wheel that holds it, after `nvidia-` and before any `-cu12`.
    pub(super) wheel: &'static str,
    /// Whether a package that links it is of no use without it. The others serve optional modules.
    pub(super) essential: bool,
}

const fn family(stem: &'static str, product: &'static str, wheel: &'static str, essential: bool) -> Family {
    Family { stem, product, wheel, essential }
}

/// In the order in which people look for them.
pub(super) static FAMILIES: &[Family] = &[
    family("cuda", "driver", "", true),
    family("cudart", "CUDA runtime", "cuda-runtime", true),
    family("nvrtc", "NVRTC", "cuda-nvrtc", true),
    family("nvrtc-builtins", "NVRTC", "cuda-nvrtc", true),
    family("nvJitLink", "nvJitLink", "nvjitlink", true),
    family("cublas", "cuBLAS", "cublas", true),
    family("cublasLt", "cuBLAS", "cublas", true),
    family("cudnn", "cuDNN", "cudnn", true),
    family("nccl", "NCCL", "nccl", false),
    family("cufft", "cuFFT", "cufft", true),
    family("curand", "cuRAND", "curand", true),
    family("cusolver", "cuSOLVER", "cusolver", true),
    family("cusparse", "cuSPARSE", "cusparse", true),
    family("cufftw", "cuFFT", "cufft", false),
    family("cusolverMg", "cuSOLVER", "cusolver", false),
    family("cusparseLt", "cuSPARSELt", "cusparselt", false),
    family("cutensor", "cuTENSOR", "", false),
    family("cudss", "cuDSS", "cudss", false),
    family("cufile", "cuFile", "cufile", false),
    family("cupti", "CUPTI", "cuda-cupti", false),
    family("nvshmem", "NVSHMEM", "nvshmem", false),
    family("nvfatbin", "nvFatbin", "nvfatbin", false),
    family("nvvm", "NVVM", "nvvm", false),
    family("nvjpeg", "nvJPEG", "nvjpeg", false),
    family("npp", "NPP", "npp", false),
    family("nvToolsExt", "NVTX", "nvtx", false),
    family("nvinfer", "TensorRT", "", false),
    family("nvonnxparser", "TensorRT", "", false),
];

impl Family {
    pub(super) fn is_driver(&self) -> bool {
        self.stem == "cuda"
    }

    /// The library that a symbol's prefix points to: `cublasLt` for `cublasLtMatmul`.
    pub(super) fn of_symbol(symbol: &str) -> Option<&'static Self> {
        let symbol = symbol.trim_start_matches('_');
        let starts = |prefix: &str| {
            symbol.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase))
        };
        if !symbol.starts_with(['c', 'n']) {
            None
        } else if starts("cu") {
            Some(&FAMILIES[0])
        } else if starts("cuda") {
            Some(&FAMILIES[1])
        } else {
            FAMILIES[2..].iter().filter(|family| starts(family.stem)).max_by_key(|family| family.stem.len())
        }
    }
}

/// The file name of a CUDA library, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct LibraryName {
    pub(super) family: &'static Family,
    /// In lower case, with the part's name: `cudnn_ops`.
    pub(super) stem: String,
    /// The numbers in the name, as written: `12.4.127`, `120_0`.
    pub(super) version: String,
}

impl LibraryName {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let (stem, version) = match name.strip_suffix(".dll") {
            Some("nvcuda") => ("cuda", ""),
            Some(bare) => {
                let stem = bare.trim_end_matches(|c: char| c.is_ascii_digit() || "_.".contains(c));
                let numbers = &bare[stem.len()..];
                (stem, numbers.strip_prefix("64").unwrap_or(numbers).trim_start_matches('_'))
            }
            None => {
                let (stem, version) = name.strip_prefix("lib")?.split_once(".so")?;
                // Wheels add a hash to the names of the libraries that they bundle.
                let is_hash = |tail: &str| tail.len() == 8 && tail.chars().all(|c| c.is_ascii_hexdigit());
                let bare = stem.rsplit_once(['-', '.']).filter(|(_, tail)| is_hash(tail));
                (bare.map_or(stem, |(bare, _)| bare), version.trim_start_matches('.'))
            }
        };
        let has_parts = |family: &Family| ["cudnn", "nvshmem", "nvinfer"].contains(&family.stem);
        let family = FAMILIES.iter().find(|family| match stem.split_once('_') {
            Some((whole, _)) => whole == family.stem && has_parts(family),
            None if family.stem == "npp" => ["nppc", "npps"].contains(&stem) || stem.starts_with("nppi"),
            None => stem.eq_ignore_ascii_case(family.stem),
        })?;
        Some(Self { family, stem: stem.to_owned(), version: version.to_owned() })
    }

    pub(super) fn major(&self) -> Option<u32> {
        self.version.split(['.', '_']).next()?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_both_systems_are_taken_apart() {
        for (name, stem, version) in [
            ("libcudart.so.12", "cudart", "12"),
            ("libnvrtc-672ee683.so.11.2", "nvrtc", "11.2"),
            ("libnvrtc-builtins.so.13.0", "nvrtc-builtins", "13.0"),
            ("libcudart.faf08d9a.so.13", "cudart", "13"),
            ("libcudnn_ops.so.9", "cudnn_ops", "9"),
            ("CUDNN64_9.DLL", "cudnn", "9"),
            ("nvJitLink_120_0.dll", "nvjitlink", "120_0"),
            ("nvcuda.dll", "cuda", ""),
        ] {
            let parsed = LibraryName::parse(name).unwrap();
            assert_eq!((parsed.stem.as_str(), parsed.version.as_str()), (stem, version));
        }
        for name in ["libcurl.so.4", "libcuda_kernels.so", "libnccl_helper.so", "libnvrtc.alt.so.13", "cuda"]
        {
            assert_eq!(LibraryName::parse(name), None, "{name}");
        }
    }

    #[test]
    fn symbols_point_to_their_library() {
        let stem = |symbol| Family::of_symbol(symbol).map(|family| family.stem);
        assert_eq!(stem("cublasLtMatmul"), Some("cublasLt"));
        assert_eq!(stem("__nvJitLinkComplete_12_4"), Some("nvJitLink"));
        assert_eq!((stem("cuInit"), stem("cudaMalloc")), (Some("cuda"), Some("cudart")));
        assert_eq!((stem("curl_easy_init"), stem("cuda_init")), (None, None));
    }
}
