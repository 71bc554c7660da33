//! `doctor`, its snapshot, and what `check` finds between libraries.

#[cfg(target_os = "linux")]
mod driver;
#[cfg(target_os = "linux")]
mod links;
#[cfg(target_os = "linux")]
mod reports;
mod snapshots;
mod windows;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Outcome, cuvet};

/// The command with these words and paths, untouched by the CUDA settings of whoever runs the tests.
fn command(words: &str, paths: &[&Path]) -> Command {
    let mut command = cuvet();
    command.env_clear().envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
    command.env("PATH", "/usr/bin:/bin").args(words.split(' ')).args(paths);
    command
}

/// A JSON report.
struct Report {
    status: Option<i32>,
    json: Value,
}

impl Report {
    fn of(command: &mut Command) -> Self {
        let outcome = Outcome::of(command.args(["--format", "json"]));
        Self { status: outcome.status, json: outcome.json() }
    }

    fn findings(&self) -> impl Iterator<Item = &Value> {
        self.json["findings"].as_array().unwrap().iter()
    }

    /// There is a finding like `error[rule]`, and it has all these words.
    #[track_caller]
    fn has(&self, kind: &str, words: &[&str]) -> &Self {
        let label =
            |one: &Value| format!("{}[{}]", one["severity"].as_str().unwrap(), one["rule"].as_str().unwrap());
        let says = |one: &Value| words.iter().all(|word| one.to_string().contains(word));
        assert!(
            self.findings().any(|one| label(one) == kind && says(one)),
            "no {kind} {words:?} in {:#}",
            self.json["findings"]
        );
        assert!(!kind.starts_with("error") || self.status == Some(1), "status {:?}", self.status);
        self
    }

    #[track_caller]
    fn lacks(&self, rule: &str) -> &Self {
        assert!(self.findings().all(|one| one["rule"] != rule), "{:#}", self.json["findings"]);
        self
    }

    #[track_caller]
    fn is_clean(&self) {
        assert!(self.findings().all(|one| one["severity"] == "note"), "{:#}", self.json["findings"]);
        assert_eq!(self.status, Some(0));
    }
}

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/doctor/machines").join(format!("{name}.json"))
}

/// A temporary folder to build things in.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    /// The path of `name`, with the folders above it made.
    fn path(&self, name: &str) -> PathBuf {
        let path = self.root().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// Builds C source. A name with `.so` gives a library.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    fn cc(&self, name: &str, source: &str, flags: &[&dyn AsRef<OsStr>]) -> PathBuf {
        let mut cc = Command::new("cc");
        cc.arg(self.write("source.c", source)).arg("-o").arg(self.path(name)).arg("-Wl,--no-as-needed");
        if name.contains(".so") {
            cc.args(["-shared", "-fPIC", &format!("-Wl,-soname,{}", name.rsplit('/').next().unwrap())]);
        }
        cuvet_testkit::succeed(cc.args(flags.iter().map(|flag| flag.as_ref())));
        self.path(name)
    }

    /// Builds CUDA source with nvcc 13.0, and returns the path of a file that is kept between runs.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    fn nvcc(&self, name: &str, source: &str, flags: &str) -> PathBuf {
        let source = self.write(&format!("{}.cu", name.replace('.', "_")), source);
        cuvet_testkit::Toolkit::cuda_13_0().build(name, &[&source], &flags.split(' ').collect::<Vec<_>>())
    }
}
