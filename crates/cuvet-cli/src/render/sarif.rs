//! Findings as SARIF 2.1.0, for code scanning services.

use std::collections::BTreeSet;
use std::io::{self, Write};

use cuvet_rules::{Finding, Location, Rule};
use serde_json::{Value, json};

/// Writes one SARIF log with one run.
pub(crate) fn write(out: &mut dyn Write, findings: &[Finding]) -> io::Result<()> {
    let names: BTreeSet<&str> = findings.iter().map(|finding| &*finding.rule).collect();
    let rules: Vec<Value> = names.into_iter().filter_map(Rule::named).map(rule).collect();
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "cuvet", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": findings.iter().map(result).collect::<Vec<_>>(),
        }],
    });
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

fn rule(rule: &Rule) -> Value {
    json!({
        "id": rule.name,
        "shortDescription": {"text": rule.summary()},
        "help": {"text": rule.manual(), "markdown": rule.manual()},
        "defaultConfiguration": {"level": rule.severity},
    })
}

fn result(finding: &Finding) -> Value {
    let notes = finding.notes.iter().map(|note| format!("\nnote: {note}"));
    let help = finding.help.iter().flat_map(|help| help.lines()).map(|help| format!("\nhelp: {help}"));
    let text = finding.message.clone() + &notes.chain(help).collect::<String>();
    let mut places = finding.locations.iter().map(location);
    let main: Vec<Value> = places.next().into_iter().collect();
    let related: Vec<Value> = (1..)
        .zip(places)
        .map(|(id, mut place)| {
            place["id"] = json!(id);
            place
        })
        .collect();
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": text},
        "occurrenceCount": finding.count,
        "locations": main,
        "relatedLocations": related,
    })
}

fn location(place: &Location) -> Value {
    let mut value = json!({});
    if let Some(path) = place.file.as_ref().or(place.library.as_ref()) {
        value["physicalLocation"] = json!({"artifactLocation": {"uri": uri(path)}});
        if let Some(line) = place.line.filter(|line| *line > 0) {
            value["physicalLocation"]["region"] = json!({"startLine": line});
            if let Some(column) = place.column.filter(|column| *column > 0) {
                value["physicalLocation"]["region"]["startColumn"] = json!(column);
            }
        }
    }
    if let Some(function) = &place.function {
        value["logicalLocations"] = json!([{"fullyQualifiedName": function, "kind": "function"}]);
    }
    if let Some(label) = &place.label {
        value["message"] = json!({"text": label});
    }
    value
}

/// A path as a URI reference, which is what SARIF's consumers resolve.
fn uri(path: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'!').remove(b'+');
    let slashed = path.replace(std::path::MAIN_SEPARATOR, "/");
    let encoded = utf8_percent_encode(&slashed, ESCAPED);
    if std::path::Path::new(path).is_absolute() {
        format!("file:///{}", encoded.to_string().trim_start_matches('/'))
    } else {
        encoded.to_string()
    }
}
