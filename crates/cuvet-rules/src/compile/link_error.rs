use super::{Build, Diagnostic, Stage};
use crate::{Finding, Severity};

crate::rule! {
    /// A whole program compiles, but the host's linker lacks a symbol or a library.
    ///
    /// A source with `main` is linked, as nvcc would do. Name its libraries with `-l` and their folders with
    /// `-L`, and its other files after `--`; or pass `-c` to stop before linking.
    ///
    /// Where `-lcuda` is asked for and the machine has neither a driver nor the toolkit's stub, cuvet links
    /// against a stand-in, and this is only a note: the program then loads the real driver wherever it runs.
    pub(super) static LINK_ERROR = Error("link-error");
}

pub(super) fn check(diagnostic: &Diagnostic, build: &Build) -> Option<Finding> {
    if diagnostic.stage != Stage::Link || diagnostic.severity != Severity::Error {
        return None;
    }
    let mut finding = diagnostic.finding(&LINK_ERROR, &diagnostic.message);
    if diagnostic.says(&["cannot find -l", "unable to find library"]) {
        return Some(finding.help("install the library, or name its folder with `-L`"));
    }
    let Some(symbol) = diagnostic.quoted().filter(|_| diagnostic.says(&["undefined"])) else {
        return Some(finding);
    };
    let name = symbol.split(['(', '<']).next().and_then(|name| name.rsplit("::").next()).unwrap_or(symbol);
    finding.locations.extend(build.mentions(name.trim_end_matches("_v2")).next());
    let libraries =
        ["cublasLt", "cublas", "cufft", "curand", "cusolver", "cusparse", "cudnn", "nvrtc", "nccl"];
    Some(match libraries.iter().find(|library| name.starts_with(*library)) {
        Some(library) => finding.help(format!("link with `-l{library}`")),
        None => finding
            .help("name the file that defines it after `--`, or its library with `-l`")
            .help("or pass `-c` to compile without linking"),
    })
}

/// The note for a program that was linked on a machine with no `libcuda`.
pub fn linked_against_stand_in() -> Finding {
    LINK_ERROR
        .finding("this machine has no libcuda to link with, so `-lcuda` was served by a stand-in")
        .with_severity(Severity::Note)
        .note("the program loads the real driver, libcuda.so.1, wherever it runs")
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn names_the_library_of_a_known_prefix() {
        let build = build("cublasCreate(&handle);", Compiler::Nvcc, Caller::Command);
        let undefined = said(Stage::Link, "undefined reference to `cublasCreate_v2'");
        insta::assert_snapshot!(super::check(&undefined, &build).unwrap());
        assert_eq!(super::check(&error("expected a \";\"", 1), &build), None);
    }
}
