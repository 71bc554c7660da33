use super::{Build, Compiler, Diagnostic, Stage};
use crate::Finding;

crate::rule! {
    /// The compiler does not know an option, or its value.
    ///
    /// NVRTC takes only a part of nvcc's options: it always optimises, so it has no `-O3`, and it has no host
    /// compiler or linker to pass options to. Each of its options is one string, as in `-std=c++17`.
    pub(super) static INVALID_FLAG = Error("invalid-flag");
}

pub(super) fn check(diagnostic: &Diagnostic, build: &Build) -> Option<Finding> {
    let phrases = ["unrecognized option", "Unknown option", "invalid value for", "is not defined for option"];
    if diagnostic.stage == Stage::Source || !diagnostic.says(&phrases) {
        return None;
    }
    let message = format!("{} rejects an option: {}", build.compiler_name(), diagnostic.message);
    let finding = INVALID_FLAG.finding(message).with_severity(diagnostic.severity);
    Some(match build.compiler {
        Compiler::Nvrtc if diagnostic.says(&["unrecognized"]) => {
            let finding = finding.note("NVRTC takes only a part of nvcc's options").help("remove the option");
            build.caller.use_nvcc().into_iter().fold(finding, Finding::help)
        }
        _ => finding.help("check its spelling, and that this release of CUDA has it"),
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn says_that_nvrtc_has_fewer_options() {
        let build = build("", Compiler::Nvrtc, Caller::CuPy);
        insta::assert_snapshot!(
            super::check(&said(Stage::Options, "unrecognized option -O3 found"), &build).unwrap()
        );
        assert_eq!(super::check(&error("unrecognized token", 1), &build), None);
    }
}
