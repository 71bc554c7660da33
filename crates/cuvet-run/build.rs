//! Builds the layer as a shared library, for the command to carry: `cargo install` installs only programs.
//!
//! The layer and cuvet-sys need no other crate, so rustc is called directly. That works alike in a checkout, from
//! packages and under maturin, with no second Cargo, lock file or network.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

/// Always optimised: the layer runs inside the program, whatever the command's own profile.
fn rustc(name: &str, kind: &str, source: &Path, output: &Path) -> Command {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["--edition=2024", "--cfg=carried", "--cap-lints=allow", "-Copt-level=3", "-Cstrip=symbols"]);
    rustc.args(["--crate-name", name, "--crate-type", kind, "--target", &variable("TARGET")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(source).arg("-o").arg(output);
    rustc
}

fn run(command: &mut Command) {
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed");
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    let [sys, layer] = ["DEP_CUVET_SYS_ROOT", "DEP_CUVET_LAYER_ROOT"].map(|root| {
        println!("cargo::rerun-if-changed={}/src", variable(root));
        Path::new(&variable(root)).join("src/lib.rs")
    });
    let (sys_library, stand_in) = (out.join("libcuvet_sys.rlib"), out.join("libcuda.so.1"));
    // A static target cannot make shared libraries, and the driver needs glibc.
    if variable("CARGO_CFG_TARGET_ENV") != "gnu" || variable("CARGO_CFG_TARGET_POINTER_WIDTH") != "64" {
        return fs::write(stand_in, []).expect("OUT_DIR is writable");
    }
    run(&mut rustc("cuvet_sys", "rlib", &sys, &sys_library));

    // An empty library with the name under which the layer will find the real driver beside it.
    let (empty, placeholder) = (out.join("empty.rs"), out.join("libcuvet-driver.so"));
    fs::write(&empty, "").expect("OUT_DIR is writable");
    run(rustc("placeholder", "cdylib", &empty, &placeholder).arg("-Clink-arg=-Wl,-soname,libcuvet-driver.so"));

    let mut command = rustc("cuvet_layer", "cdylib", &layer, &stand_in);
    command.arg("--extern").arg(format!("cuvet_sys={}", sys_library.display())).arg("-L").arg(&out);
    for flag in ["-soname,libcuda.so.1", "-Bsymbolic", "-rpath,$ORIGIN", "-z,nodelete", "--no-as-needed"] {
        command.arg(format!("-Clink-arg=-Wl,{flag}"));
    }
    run(command.args(["-Clink-arg=-lcuvet-driver", "-Ccodegen-units=1", "-Clto=fat"]));
}
