//! Type-checks the shipped crates for Windows, with no Windows toolchain.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use cuvet_testkit::{conda_packages, succeed};

use crate::{cargo, run};

const TARGET: &str = "x86_64-pc-windows-msvc";

pub(crate) fn check() -> Result<()> {
    let mut check = cargo(&format!("check -p cuvet -p cuvet-cli --target {TARGET}"));
    // Checking links nothing, so zstd's C code, which would need a Windows compiler, is not built.
    check.args(["--config", &format!("target.{TARGET}.zstd.rustc-link-lib=[]")]);
    let mut flags = vec!["-Dwarnings".to_owned()];
    let libraries = succeed(Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]));
    if !Path::new(libraries.trim()).exists() {
        let version = succeed(Command::new("rustc").arg("--version"));
        let version = version.split(' ').nth(1).context("rustc gave no version")?;
        let sysroot = conda_packages("rust-std-windows", &[&format!("rust-std-{TARGET}={version}")]);
        flags.push(format!("--sysroot={}", sysroot.display()));
    }
    check.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    run(check)
}
