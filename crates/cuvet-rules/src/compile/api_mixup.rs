use super::{Build, Diagnostic, Stage};
use crate::{Finding, Severity};

crate::rule! {
    /// The driver API is used without its header or library, or with the runtime's types or an old signature.
    ///
    /// Names such as `cuMemGetAddressRange` need `#include <cuda.h>`, which `cuda_runtime.h` does not bring,
    /// and `-lcuda`. They return `CUresult`, not `cudaError_t`, and take `CUdeviceptr`, not `void*` or `size_t`.
    /// Some changed their signature: from CUDA 13, `cuCtxCreate` takes four arguments.
    ///
    /// ```cpp
    /// CUdeviceptr base;
    /// size_t size;
    /// CUresult result = cuMemGetAddressRange(&base, &size, (CUdeviceptr)pointer);
    /// ```
    pub(super) static API_MIXUP = Error("api-mixup");
}

pub(super) fn check(diagnostic: &Diagnostic, build: &Build) -> Option<Finding> {
    if diagnostic.severity != Severity::Error || !matches!(diagnostic.stage, Stage::Source | Stage::Link) {
        return None;
    }
    let advice = build.advisor?(&format!("{}\n{}", diagnostic.message, diagnostic.line))?;
    let mut finding = diagnostic.finding(&API_MIXUP, &diagnostic.message).note(advice.cause);
    if diagnostic.stage == Stage::Link && finding.locations.is_empty() {
        // `cuda.h` turns `cuMemAlloc` into the symbol `cuMemAlloc_v2`.
        let name = diagnostic.quoted().and_then(|symbol| symbol.split('_').next());
        finding.locations.extend(name.and_then(|name| build.mentions(name).next()));
    }
    Some(advice.fixes.into_iter().fold(finding, Finding::help))
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn passes_on_the_advice_if_there_is_some() {
        let advisor: Advisor = |text| {
            let fixes = vec!["link with `-lcuda`".to_owned()];
            text.contains("cuMemFree").then(|| Advice { cause: "it is the driver's".into(), fixes })
        };
        let build =
            Build { advisor: Some(advisor), ..build("\n  cuMemFree(p);", Compiler::Nvcc, Caller::Command) };
        let undefined = said(Stage::Link, "undefined reference to `cuMemFree_v2'");
        insta::assert_snapshot!(super::check(&undefined, &build).unwrap());
        assert_eq!(super::check(&said(Stage::Link, "undefined reference to `f'"), &build), None);
    }
}
