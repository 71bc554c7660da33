use super::Diagnostic;
use crate::Finding;

crate::rule! {
    /// The compiler accepts the source, with a warning.
    ///
    /// The message is the compiler's own. While a source has errors its warnings are left out, because most are
    /// echoes of the errors. `--allow compile-warning` hides them all, and a line `#pragma nv_diag_suppress`
    /// with the warning's number hides one kind.
    pub(super) static COMPILE_WARNING = Warning("compile-warning");
}

pub(super) fn finding(diagnostic: &Diagnostic) -> Finding {
    let number = diagnostic.number.map(|number| format!("`#pragma nv_diag_suppress {number}` silences it"));
    diagnostic.finding(&COMPILE_WARNING, &diagnostic.message).notes(&diagnostic.details).notes(number)
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::super::*;

    #[test]
    fn warnings_show_only_while_there_is_no_error() {
        let build = build("", Compiler::Nvrtc, Caller::Command);
        let unused = error("variable \"u\" was declared but never referenced", 1);
        let unused = Diagnostic { severity: Severity::Warning, number: Some(177), ..unused };
        insta::assert_snapshot!(diagnose(std::slice::from_ref(&unused), &build)[0]);
        assert_eq!(diagnose(&[unused, error("expected a \")\"", 4)], &build).len(), 1);
    }
}
