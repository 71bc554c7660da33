//! The JSON document that every command writes.

use std::io::{self, Write};

use cuvet_rules::Finding;
use serde::Serialize;

/// Fields are only ever added, so this number stays until one changes its meaning.
const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Document<'a, T> {
    schema: u32,
    #[serde(flatten)]
    fields: T,
    findings: &'a [Finding],
}

/// Writes `schema`, the fields of the struct `fields`, and `findings`.
pub(crate) fn write(out: &mut dyn Write, fields: impl Serialize, findings: &[Finding]) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer(&mut out, &Document { schema: SCHEMA, fields, findings })?;
    writeln!(out)?;
    out.flush()
}
