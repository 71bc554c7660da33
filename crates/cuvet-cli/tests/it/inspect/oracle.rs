//! Compares what `inspect` reads with what cuobjdump does.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use cuvet_testkit::{Toolkit, succeed};
use serde_json::Value;

use super::{each, inspect};
use crate::{Outcome, cuvet};

/// Registers, shared memory, and each parameter's offset and size.
type Facts = (u64, u64, Vec<(u64, u64)>);

/// Every cubin that cuobjdump extracts is one that cuvet extracts, and both say the same of its kernels. Of a
/// large library, `sample` cubins are compared kernel by kernel. Returns the number of kernels compared.
pub(crate) fn assert_agreement(file: &Path, sample: Option<usize>) -> usize {
    let toolkit = Toolkit::cuda_13_5();
    let [ours, theirs] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    assert_eq!(
        Outcome::of(cuvet().arg("inspect").arg(file).arg("--extract").arg(ours.path())).status,
        Some(0)
    );
    succeed(toolkit.tool("cuobjdump").args(["-xelf", "all"]).arg(file).current_dir(theirs.path()));
    let ours: HashSet<u64> = files(ours.path()).iter().map(|path| digest(path)).collect();
    let theirs = files(theirs.path());
    assert!(!theirs.is_empty());
    for cubin in &theirs {
        assert!(ours.contains(&digest(cubin)), "cuvet lacks {}", cubin.display());
    }
    let compare = |cubin: &PathBuf| {
        let dump = |flag| succeed(toolkit.tool("cuobjdump").arg(flag).arg(cubin));
        let (resources, attributes) = (resources(&dump("-res-usage")), parameters(&dump("-elf")));
        let report = inspect(cubin, "--symbols --format json").json();
        let kernels: Vec<_> = each(&report["files"][0]["modules"][0]["images"][0], "kernels").collect();
        for kernel in &kernels {
            let symbol = kernel["symbol"].as_str().unwrap();
            let (registers, shared) = resources[symbol];
            let expected = (registers, shared, attributes.get(symbol).cloned().unwrap_or_default());
            assert_eq!(facts(kernel), expected, "{symbol} in {}", cubin.display());
        }
        kernels.len()
    };
    theirs.iter().step_by(sample.map_or(1, |sample| theirs.len().div_ceil(sample))).map(compare).sum()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// The tools differ in how much padding they keep.
fn digest(path: &Path) -> u64 {
    let bytes = fs::read(path).unwrap();
    BuildHasherDefault::<DefaultHasher>::default()
        .hash_one(&bytes[..bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0)])
}

fn facts(kernel: &Value) -> Facts {
    let number = |value: &Value| value.as_u64().unwrap();
    let params = each(kernel, "params").map(|param| (number(&param["offset"]), number(&param["size"])));
    (number(&kernel["registers"]), number(&kernel["shared_memory"]), params.collect())
}

/// The number after `title` and a colon, decimal or hexadecimal.
fn field(line: &str, title: &str) -> u64 {
    let word =
        line.split_once(title).unwrap().1.trim_start_matches([' ', ':']).split_whitespace().next().unwrap();
    word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16)).unwrap()
}

fn resources(dump: &str) -> BTreeMap<String, (u64, u64)> {
    let functions = dump.split(" Function ").skip(1).map(|text| text.split_once(":\n").unwrap());
    functions
        .map(|(symbol, usage)| (symbol.to_owned(), (field(usage, "REG"), field(usage, "SHARED"))))
        .collect()
}

fn parameters(dump: &str) -> BTreeMap<String, Vec<(u64, u64)>> {
    let mut all = BTreeMap::<String, Vec<(u64, u64)>>::new();
    let mut kernel = None;
    for line in dump.lines() {
        if line.starts_with('.') {
            kernel = line.trim().strip_prefix(".nv.info.");
        } else if let Some(kernel) = kernel.filter(|_| line.contains("Ordinal")) {
            let params = all.entry(kernel.to_owned()).or_default();
            params.push((field(line, "Offset"), field(line, "Size")));
            params.sort_unstable();
        }
    }
    all
}
