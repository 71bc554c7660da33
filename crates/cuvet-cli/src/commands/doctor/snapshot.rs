//! The snapshot: what `doctor --format json` writes, and `--machine` reads.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use cuvet_rules::machine::{Machine, Resolution};
use serde::{Deserialize, Serialize};

/// A thousand times the usual size.
const MOST_BYTES: u64 = 16 << 20;

/// The fields beside `schema` and `findings`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) machine: Machine,
    #[serde(default)]
    pub(crate) libraries: Vec<Resolution>,
}

/// Reads a stored snapshot. Fields that this version does not know are passed over.
pub(crate) fn read(path: &Path) -> anyhow::Result<Snapshot> {
    let mut bytes = Vec::new();
    let content = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let snapshot = content.map_err(anyhow::Error::from).and_then(|_| parse(&bytes));
    snapshot.with_context(|| format!("cannot read the snapshot {}", path.display()))
}

fn parse(bytes: &[u8]) -> anyhow::Result<Snapshot> {
    const ORIGIN: &str = "it is not the output of `cuvet doctor --format json`";
    ensure!(bytes.len() as u64 <= MOST_BYTES, "it is larger than {} MiB", MOST_BYTES >> 20);
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let document: serde_json::Value = serde_json::from_str(&text).context(ORIGIN)?;
    match document["schema"].as_u64() {
        Some(1) if document["machine"].is_object() => Ok(serde_json::from_str(&text)?),
        Some(schema @ 2..) => bail!("it has schema {schema}, which needs a newer cuvet"),
        _ => bail!("{ORIGIN}: `schema` must be the integer 1, and `machine` an object"),
    }
}
