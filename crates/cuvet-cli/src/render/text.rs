//! Findings for people.

use std::io::{self, Write};

use cuvet_rules::phrase::{counted, listed};
use cuvet_rules::{Finding, Severity};

/// Writes each finding after a blank line.
pub(crate) fn write(out: &mut dyn Write, findings: &[Finding]) -> io::Result<()> {
    findings.iter().try_for_each(|finding| writeln!(out, "\n{finding:#}"))
}

/// `2 errors and 1 warning`, or `no errors or warnings`.
pub(crate) fn tally(findings: &[Finding]) -> String {
    let counts = [Severity::Error, Severity::Warning].into_iter().filter_map(|severity| {
        let count = findings.iter().filter(|finding| finding.severity == severity).count();
        (count > 0).then(|| counted(count, &severity.to_string()))
    });
    let text = listed(counts);
    if text.is_empty() { "no errors or warnings".to_owned() } else { text }
}

/// Writes findings that nothing precedes, with blank lines between them.
pub(crate) fn write_alone(out: &mut dyn Write, findings: &[Finding]) -> io::Result<()> {
    let Some((first, others)) = findings.split_first() else { return Ok(()) };
    writeln!(out, "{first:#}")?;
    write(out, others)
}
