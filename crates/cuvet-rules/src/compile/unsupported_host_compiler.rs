use super::{Build, Diagnostic, Stage};
use crate::Finding;

crate::rule! {
    /// nvcc finds no host compiler, or one that its release of CUDA does not support.
    ///
    /// nvcc needs gcc, clang or Microsoft's `cl.exe` even for device code alone, and each release refuses
    /// versions newer than it was tested with. Install a supported one beside the present one and name it with
    /// `-ccbin` or the variable `NVCC_CCBIN`, or move to a newer CUDA. NVRTC needs no host compiler.
    pub static UNSUPPORTED_HOST_COMPILER = Error("unsupported-host-compiler");
}

pub(super) fn check(diagnostic: &Diagnostic, build: &Build) -> Option<Finding> {
    let nvcc = build.compiler_name();
    if diagnostic.stage == Stage::Options
        && diagnostic.says(&[
            "Cannot find compiler",
            "host compiler properties",
            "Host compiler targets unsupported",
        ])
    {
        let help = if diagnostic.says(&["cl.exe"]) {
            "install Visual Studio's C++ build tools, and start from a developer command prompt".to_owned()
        } else {
            format!("install g++, or name a compiler: {}", build.caller.option("-ccbin=/path/to/g++"))
        };
        let finding = UNSUPPORTED_HOST_COMPILER.finding(format!("{nvcc} cannot run a host compiler"));
        return Some(finding.note(&diagnostic.message).notes(&diagnostic.details).help(help));
    }
    let (_, complaint) = diagnostic.message.split_once("-- unsupported ")?;
    let (kind, rest) = complaint.split_once('!')?;
    let supported = rest.split("The nvcc flag").next().unwrap_or(rest).trim_matches([' ', '!', '.']);
    let newest = supported.split_once("later than ").and_then(|(_, rest)| rest.split([' ', '.']).next());
    let (compiler, program) = match (kind, newest) {
        ("GNU version", Some(major)) => ("gcc", format!("g++-{major}")),
        _ => (kind.trim_end_matches(" version"), "/path/to/compiler".to_owned()),
    };
    Some(
        UNSUPPORTED_HOST_COMPILER
            .finding(format!("{nvcc} does not support this version of {compiler} as its host compiler"))
            .notes((!supported.is_empty()).then_some(supported))
            .help(format!(
                "install a supported one and name it: {}",
                build.caller.option(&format!("-ccbin={program}"))
            ))
            .help("or install a newer CUDA")
            .help(format!(
                "or skip the check, at your own risk: {}",
                build.caller.option("-allow-unsupported-compiler")
            )),
    )
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn names_the_newest_gcc_that_works() {
        let build = build("", Compiler::Nvcc, Caller::PyCuda { extern_c: true });
        let message =
            "#error -- unsupported GNU version! gcc versions later than 12 are not supported! The nvcc flag";
        insta::assert_snapshot!(super::check(&error(message, 137), &build).unwrap());
        assert_eq!(super::check(&error("#error unsupported size", 1), &build), None);
    }
}
