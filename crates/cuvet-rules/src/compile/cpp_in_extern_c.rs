use super::facts::inclusion;
use super::{Build, Caller, Diagnostic};
use crate::Finding;

crate::rule! {
    /// A template, an overload or a C++ header stands inside `extern "C"`.
    ///
    /// PyCUDA's `SourceModule` wraps the whole source in `extern "C" { }`, so that kernels keep their names.
    /// Templates and overloads cannot have C linkage. Turn the wrapping off, and mark only the kernels:
    ///
    /// ```python
    /// SourceModule("""
    /// template <class T> __device__ T twice(T x) { return 2 * x; }
    /// extern "C" __global__ void run(float *x) { *x = twice(*x); }
    /// """, no_extern_c=True)
    /// ```
    ///
    /// The same error comes from an `extern "C"` function that has the name of a built-in one, such as `norm`.
    pub(super) static CPP_IN_EXTERN_C = Error("cpp-in-extern-c");
}

pub(super) fn check(diagnostic: &Diagnostic, build: &Build) -> Option<Finding> {
    let overload = diagnostic.says(&["has \"C\" linkage"]);
    if !overload && !diagnostic.says(&["may not have extern \"C\" linkage", "template with C linkage"]) {
        return None;
    }
    let in_source = diagnostic.location.as_ref().is_none_or(|at| build.holds(at));
    let name = diagnostic.quoted().filter(|_| overload).unwrap_or_default();
    let base = name.rsplit("::").next().unwrap_or(name);
    if in_source && overload && diagnostic.location.is_some() && first_mention(base, diagnostic, build) {
        let message =
            format!("`{name}` has C linkage here, but a C function of that name is already declared");
        let help = "rename it: CUDA, the C library or an included header has taken the name";
        return Some(diagnostic.finding(&CPP_IN_EXTERN_C, message).help(help));
    }
    let what = match (in_source, overload) {
        (false, _) => "a C++ header cannot be included".to_owned(),
        (true, true) => format!("`{name}` cannot be overloaded"),
        (true, false) => "a template cannot be declared".to_owned(),
    };
    let mut finding = CPP_IN_EXTERN_C.finding(format!("{what} inside `extern \"C\"`"));
    if !in_source {
        finding.locations.extend(inclusion(diagnostic, build));
        finding = finding.note(format!("in the header: {}", diagnostic.message));
    }
    finding.locations.extend(diagnostic.location.clone());
    Some(match build.caller {
        Caller::PyCuda { extern_c: true } => finding
            .note("PyCUDA wraps the whole source in `extern \"C\" { }`")
            .help("pass `no_extern_c=True`, and write `extern \"C\"` before each `__global__` function"),
        _ => finding.help("move it outside the `extern \"C\"` block; only kernels need C linkage"),
    })
}

fn first_mention(name: &str, diagnostic: &Diagnostic, build: &Build) -> bool {
    let line = diagnostic.location.as_ref().and_then(|at| at.line);
    let up_to_here = build.mentions(name).take_while(|mention| mention.line <= line);
    up_to_here.count() == 1
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn blames_the_wrapping_at_the_include_line() {
        let source = "extern \"C\" {\n#include <stdio.h>\n#include <cuda_fp16.h>\n}";
        let build = build(source, Compiler::Nvcc, Caller::PyCuda { extern_c: true });
        let mut clash =
            error("more than one instance of overloaded function \"operator++\" has \"C\" linkage", 230);
        clash.location.as_mut().unwrap().file = Some("/cuda/cuda_fp16.hpp".into());
        insta::assert_snapshot!(super::check(&clash, &build).unwrap());
        assert_eq!(super::check(&error("expected a \";\"", 1), &build), None);
    }

    #[test]
    fn a_name_declared_once_clashes_with_a_built_in() {
        let build = build("extern \"C\" __global__ void norm() {}", Compiler::Nvrtc, Caller::CuPy);
        let clash = error("more than one instance of overloaded function \"norm\" has \"C\" linkage", 1);
        assert!(super::check(&clash, &build).unwrap().help.unwrap().starts_with("rename it"));
    }
}
