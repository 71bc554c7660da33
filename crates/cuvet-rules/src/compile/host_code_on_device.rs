use super::facts::labelled;
use super::{Build, Caller, Diagnostic};
use crate::{Finding, Severity};

crate::rule! {
    /// Device code uses a function or variable that exists only on the host.
    ///
    /// What is not marked `__device__`, `__global__`, `__constant__` or `__shared__` is compiled for the
    /// processor, and a kernel cannot reach it. NVRTC rejects such a definition even if nothing uses it.
    ///
    /// ```cpp
    /// __host__ __device__ float square(float x) { return x * x; }  // callable on both sides
    /// ```
    ///
    /// Most of `std::` is host code; libcu++ has device versions in `cuda::std::`.
    pub(super) static HOST_CODE_ON_DEVICE = Error("host-code-on-device");
}

pub(super) fn check(diagnostic: &Diagnostic, build: &Build) -> Option<Finding> {
    if diagnostic.says(&["not allowed in JIT mode"]) {
        return Some(under_nvrtc(diagnostic, build));
    }
    let calls = diagnostic.message.starts_with("calling a") && diagnostic.says(&[" __host__ function("]);
    let callee = diagnostic.quoted()?;
    let name = callee.split('(').next().unwrap_or(callee).trim();
    let finding = if calls && !diagnostic.says(&["calling a __device__", "calling a __global__"]) {
        let caller = diagnostic.message.split('"').nth(3).map(|caller| format!(" in `{caller}`"));
        let message = format!("device code{} calls `{name}`, a host function", caller.unwrap_or_default());
        let finding = diagnostic.finding(&HOST_CODE_ON_DEVICE, message);
        let first = build.mentions(name.rsplit("::").next().unwrap_or(name)).next();
        let call_line = diagnostic.location.as_ref().and_then(|at| at.line);
        if diagnostic.says(&["constexpr"]) {
            let flag = build.caller.option("--expt-relaxed-constexpr");
            finding.help(format!("it is `constexpr`, so {flag} allows the call"))
        } else if name.starts_with("std::") {
            finding.help("use its counterpart in `cuda::std::`, or do this work on the host")
        } else {
            let declared = first.filter(|first| first.line < call_line);
            declared
                .into_iter()
                .fold(finding, |finding, place| finding.at(labelled(place, "first named here")))
                .help(format!(
                    "if `{name}` is yours, mark it `__device__`, or `__host__ __device__` for both sides"
                ))
        }
    } else if diagnostic.says(&["undefined in device code", "a host variable \""]) {
        diagnostic
            .finding(
                &HOST_CODE_ON_DEVICE,
                format!("device code uses `{name}`, which exists only on the host"),
            )
            .help("pass it as an argument, or declare it `__device__` or `__constant__`")
    } else {
        return None;
    };
    Some(finding.with_severity(diagnostic.severity.max(Severity::Warning)))
}

fn under_nvrtc(diagnostic: &Diagnostic, build: &Build) -> Finding {
    let column = diagnostic.location.as_ref().and_then(|at| at.column).unwrap_or(u32::MAX);
    let rest = diagnostic.line.chars().skip(column as usize - 1);
    let name: String = rest.take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let subject = if name.is_empty() { "this".to_owned() } else { format!("`{name}`") };
    let (kind, mark) = if diagnostic.says(&["variable"]) {
        ("variable", "`__device__` or `__constant__`")
    } else {
        ("function", "`__device__`")
    };
    let message = format!("{subject} is a host {kind}, and NVRTC compiles only device code");
    let mut finding = diagnostic
        .finding(&HOST_CODE_ON_DEVICE, message)
        .help(format!("mark it {mark}, or put it under `#ifndef __CUDACC_RTC__`"));
    if build.caller == Caller::Library && !diagnostic.says(&["explicitly marked"]) {
        finding =
            finding.help(format!("or make that the default: {}", build.caller.option("-default-device")));
    }
    build.caller.use_nvcc().into_iter().fold(finding, Finding::help)
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn names_the_callee_but_not_for_the_opposite_mistake() {
        let build = build("int h(int);\n__global__ void k() { h(1); }", Compiler::Nvcc, Caller::Command);
        let call = "calling a __host__ function(\"h(int)\") from a __global__ function(\"k\") is not allowed";
        insta::assert_snapshot!(super::check(&error(call, 2), &build).unwrap());
        let call = "calling a __device__ function(\"d\") from a __host__ function(\"main\") is not allowed";
        assert_eq!(super::check(&error(call, 2), &build), None);
    }
}
