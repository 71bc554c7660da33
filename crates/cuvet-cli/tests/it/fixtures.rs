//! Files for the tests of `inspect` and `check`, built with a real nvcc.

use std::path::{Path, PathBuf};
use std::process::Command;

use cuvet_testkit::{Toolkit, repository, succeed};

pub(crate) const SAMPLE: &str = "samples/particles.fatbin";

pub(crate) fn data(name: &str) -> PathBuf {
    repository().join("crates/cuvet-cli/tests/data").join(name)
}

/// Builds one of `data/sources` with CUDA 13.5. `flags` are separated by spaces.
pub(crate) fn build(source: &str, output: &str, flags: &str) -> PathBuf {
    link(&[&data("sources").join(source)], output, flags)
}

pub(crate) fn link(inputs: &[&Path], output: &str, flags: &str) -> PathBuf {
    Toolkit::cuda_13_5().build(output, inputs, &flags.split_whitespace().collect::<Vec<_>>())
}

/// An object for sm_90, and one that was left at sm_80.
pub(crate) fn fresh_and_stale_objects() -> [PathBuf; 2] {
    [
        build("fresh.cu", "fresh.o", "-c -gencode arch=compute_90,code=sm_90"),
        build("stale.cu", "stale.o", "-c -gencode arch=compute_80,code=sm_80"),
    ]
}

/// Writes a deflated zip file of these members.
pub(crate) fn zip(path: &Path, members: &[(&str, &Path)]) {
    let script = "import sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'w', zipfile.ZIP_DEFLATED) as z:
    for name, file in zip(sys.argv[2::2], sys.argv[3::2]):
        z.writestr(name, open(file, 'rb').read())";
    let mut python = Command::new("python3");
    python.args(["-c", script]).arg(path);
    for (name, file) in members {
        python.arg(name).arg(file);
    }
    succeed(&mut python);
}
