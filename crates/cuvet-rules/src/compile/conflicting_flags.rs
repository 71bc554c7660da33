use super::{Build, Diagnostic, Stage};
use crate::Finding;

crate::rule! {
    /// Two compiler options contradict each other.
    ///
    /// It is an error where the compiler stops, as for `-G` with `-dlto`, and a warning where one option
    /// silently wins, as for `-G` with `-lineinfo` or an option given twice with different values. PyCUDA and
    /// CuPy add options of their own, the architecture among them.
    pub(super) static CONFLICTING_FLAGS = Error("conflicting-flags");
}

const PHRASES: &[&str] = &[
    "is not compatible with",
    "cannot be combined with",
    "conflicts with",
    "Conflicting options",
    "' overrides '",
    "\" followed by \"",
    "incompatible redefinition",
    "redefinition of argument",
    "defined more than once",
    "is not allowed when compiling for",
    "must be a virtual code architecture",
    "Incompatible code generation requested",
    "More than one compilation phase",
];

pub(super) fn check(diagnostic: &Diagnostic, _: &Build) -> Option<Finding> {
    if !matches!(diagnostic.stage, Stage::Options | Stage::Device) || !diagnostic.says(PHRASES) {
        return None;
    }
    let all = |words: [&str; 2]| words.iter().all(|word| diagnostic.message.contains(word));
    let finding = if all(["--device-debug", "--generate-line-info"]) {
        // nvcc and ptxas each say so in words of their own.
        CONFLICTING_FLAGS
            .finding("`-G` (`--device-debug`) overrides `-lineinfo` (`--generate-line-info`)")
            .help("keep `-G` to debug, or `-lineinfo` to profile optimised code")
    } else {
        let help = if diagnostic.says(&["architecture", "GPU code instances", "code generation"]) {
            "name the target once: a cubin is for one real architecture, and `-code` needs `-arch=compute_NN`"
        } else {
            "remove one of the two"
        };
        CONFLICTING_FLAGS
            .finding(format!("two options conflict: {}", diagnostic.message.trim_end_matches('.')))
            .help(help)
    };
    Some(finding.with_severity(diagnostic.severity))
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn speaks_of_options_and_not_of_types() {
        let build = build("", Compiler::Nvcc, Caller::Command);
        let conflict = said(Stage::Options, "Option --link-time-opt cannot be combined with --device-debug.");
        insta::assert_snapshot!(super::check(&conflict, &build).unwrap());
        assert_eq!(super::check(&error("declaration is not compatible with \"int f\"", 1), &build), None);
    }
}
