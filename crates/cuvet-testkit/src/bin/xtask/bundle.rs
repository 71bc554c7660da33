//! The folder that takes the GPU tests to a machine without Rust.
//!
//! It holds `run.sh`, `bin/cuvet`, a copy of `gpu/`, and for each suite what its `build.sh` made.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use cuvet_testkit::repository;

use crate::{cargo, run, script};

/// Builds the named suites, or all.
pub(crate) fn build(suites: &[String]) -> Result<()> {
    let root = repository();
    let bundle = root.join("target/gpu-bundle");
    if bundle.exists() {
        fs::remove_dir_all(&bundle)?;
    }
    fs::create_dir_all(bundle.join("bin"))?;
    fs::create_dir(bundle.join("gpu"))?;
    fs::copy(root.join("gpu/run.sh"), bundle.join("run.sh"))?;

    run(cargo("build --release -p cuvet-cli"))?;
    let target = env::var_os("CARGO_TARGET_DIR").map_or_else(|| root.join("target"), PathBuf::from);
    fs::copy(target.join("release/cuvet"), bundle.join("bin/cuvet"))?;

    let mut suites = suites.to_vec();
    if suites.is_empty() {
        let folders = fs::read_dir(root.join("gpu"))?.flatten().filter(|entry| entry.path().is_dir());
        suites.extend(folders.map(|entry| entry.file_name().to_string_lossy().into_owned()));
    }
    for suite in suites {
        let source = root.join("gpu").join(&suite);
        ensure!(source.is_dir(), "there is no suite gpu/{suite}");
        let mut copy = Command::new("cp");
        copy.arg("-RL").arg(&source).arg(bundle.join("gpu"));
        run(copy)?;
        fs::create_dir(bundle.join(&suite))?;
        if source.join("build.sh").exists() {
            let mut build = script(&format!("gpu/{suite}/build.sh"), &[]);
            build.arg(bundle.join(&suite));
            run(build)?;
        }
    }
    println!("Copy {} to a GPU machine and run its run.sh.", bundle.display());
    Ok(())
}
