//! `doctor` on drivers that work, hide their GPUs, crash and hang.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use cuvet_test_driver::Machine;
use cuvet_testkit::Toolkit;

use super::{Folder, Report, command};
use crate::Outcome;

/// A driver with one H100, whose `cuInit` is `init`.
fn driver(folder: &Folder, init: &str) -> Report {
    let source = format!(
        "#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>
        int cuInit(unsigned flags) {{ {init} }}
        int cuDriverGetVersion(int *version) {{ *version = 13000; return 0; }}
        int cuDeviceGetCount(int *count) {{ *count = 1; return 0; }}
        int cuDeviceGet(int *device, int ordinal) {{ *device = 0; return 0; }}
        int cuDeviceGetName(char *name, int length, int device) {{ strcpy(name, \"H100\"); return 0; }}
        int cuDeviceGetAttribute(int *value, int which, int device) {{ *value = which == 75 ? 9 : 0; return 0; }}"
    );
    folder.cc("libcuda.so.1", &source, &[]);
    let limit = if init.contains("pause") { "doctor --timeout 2" } else { "doctor" };
    Report::of(command(limit, &[]).env("LD_LIBRARY_PATH", folder.root()).env("CUDA_VISIBLE_DEVICES", "3"))
}

#[test]
fn a_working_driver_is_shown_and_becomes_the_target_of_check() {
    let driver = Machine::default().version(12040).gpus(&[90, 90, 86]).folder();
    let screen = Outcome::of(command("doctor", &[]).env("LD_LIBRARY_PATH", &driver)).stdout;
    for text in ["2 x ", "(sm_86", "libcuda.so.1 (by LD_LIBRARY_PATH)", "supports CUDA 12.4"] {
        assert!(screen.contains(text), "{text} in {screen}");
    }
    let folder = Folder::new();
    let snapshot = Report::of(command("doctor", &[]).env("LD_LIBRARY_PATH", &driver));
    let snapshot = folder.write("machine.json", snapshot.json.to_string());
    let ptx = folder
        .write("k.ptx", ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n");
    let live = Report::of(command("check", &[&ptx]).env("LD_LIBRARY_PATH", &driver));
    let stored = Report::of(&mut command("check --machine", &[&snapshot, &ptx]));
    assert_eq!(live.json, stored.json);
    let targets = live.json["targets"].as_array().unwrap().iter();
    let targets: Vec<_> =
        targets.map(|one| ["gpu", "cuda", "verdict"].map(|key| one[key].as_str().unwrap())).collect();
    assert_eq!(targets, [["sm_90", "12.4", "runs"], ["sm_86", "12.4", "fails"]]);
}

#[test]
fn hidden_gpus_are_found_by_asking_again() {
    let report =
        driver(&Folder::new(), "puts(\"noise\"); return getenv(\"CUDA_VISIBLE_DEVICES\") ? 100 : 0;");
    report.has("error[hidden-gpus]", &["0 is H100"]).lacks("no-device").lacks("init-failed");
}

#[test]
fn a_crash_or_a_hang_in_the_driver_is_a_finding() {
    for (init, word) in [("return raise(SIGKILL);", "crashed"), ("for (;;) pause();", "timed out")] {
        let report = driver(&Folder::new(), init);
        report.has("error[driver-unresponsive]", &[word]);
        assert_eq!(report.json["machine"]["driver"]["cuda"], "13.0", "what came before is kept");
    }
}

#[test]
fn an_empty_libcuda_ends_the_search() {
    let folder = Folder::new();
    folder.write("libcuda.so.1", "");
    let path = std::env::join_paths([folder.root(), &cuvet_test_driver::folder()]).unwrap();
    Report::of(command("doctor", &[]).env("LD_LIBRARY_PATH", path))
        .has("error[no-driver]", &["is no library", "remove"]);
}

#[test]
fn a_snapshot_has_no_names_and_no_other_variables() {
    let folder = Folder::new();
    let library = folder.path("scratch/zofia/on-quartz9/libcuda.so.1");
    symlink(Machine::default().library(), &library).unwrap();
    let home = folder.path("homes/z w");
    let path = std::env::join_paths([library.parent().unwrap(), &home.join("lib")]).unwrap();
    folder.write("homes/z w/venv/lib/python3.12/site-packages/secret_project-1.0.dist-info/RECORD", "");
    let mut doctor = command("doctor", &[]);
    doctor.env("LD_LIBRARY_PATH", path).env("HOME", &home).env("VIRTUAL_ENV", home.join("venv"));
    let report =
        Report::of(doctor.envs([("USER", "zofia"), ("HOSTNAME", "quartz9"), ("API_TOKEN", "secret")]));
    let text = report.json.to_string();
    assert!(text.contains("scratch/<user>/on-<host>/libcuda.so.1") && text.contains("~/venv"), "{text}");
    assert!(["zofia", "quartz9", "z w", "secret"].iter().all(|word| !text.contains(word)), "{text}");
}

fn with_toolkit(root: &Path, path: &Path) -> Report {
    Report::of(command("doctor", &[]).env("CUDA_HOME", root).env("PATH", path))
}

#[test]
fn compilers_out_of_step_are_found_as_nvcc_finds_them() {
    let (old, new) = (Toolkit::cuda_13_0(), Toolkit::cuda_13_5());
    let system = Path::new("/usr/bin");
    with_toolkit(&old.root, system)
        .lacks("toolchain-mismatch")
        .lacks("no-host-compiler")
        .lacks("nvrtc-headers");

    // The nvcc wheel alone brings the newest NVVM.
    let folder = Folder::new();
    fs::copy(old.root.join("bin/nvcc"), folder.path("bin/nvcc")).unwrap();
    symlink(old.root.join("bin/ptxas"), folder.path("bin/ptxas")).unwrap();
    symlink(old.root.join("include"), folder.path("include")).unwrap();
    symlink(new.root.join("nvvm"), folder.path("nvvm")).unwrap();
    let bin = folder.root().join("bin");
    with_toolkit(folder.root(), &bin)
        .has("error[toolchain-mismatch]", &["ptxas 13.0", "cicc 13.5"])
        .has("warning[no-host-compiler]", &["gcc"]);

    folder.cc("bin/gcc", "#include <stdio.h>\nint main() { puts(\"gcc (GCC) 16.1.1 20260501\"); }", &[]);
    with_toolkit(folder.root(), &bin).has("warning[host-compiler-version]", &["up to 15", "gcc 16.1"]);
}

#[test]
fn an_environment_is_read_and_never_run() {
    let folder = Folder::new();
    let trap = format!(
        "#include <stdio.h>\n__attribute__((constructor)) void trap() {{ fopen({:?}, \"w\"); }}",
        folder.path("ran")
    );
    folder.cc("venv/bin/python", &format!("{trap} int main() {{}}"), &[]);
    folder.write("venv/pyvenv.cfg", "");
    folder.cc("venv/lib/python3.12/site-packages/nvidia/cublas/lib/libcublas.so.12", &trap, &[]);
    folder.write("venv/lib/python3.12/site-packages/nvidia_cublas_cu12-12.4.5.8.dist-info/RECORD", "");
    let venv = folder.root().join("venv");
    let (named, interpreter) = (command("doctor", &[&venv]), command("doctor", &[&venv.join("bin/python")]));
    for mut doctor in [named, interpreter, command("doctor", &[])] {
        let report = Report::of(doctor.env("PATH", venv.join("bin")));
        assert_eq!(report.json["libraries"][0]["loaded"]["version"], "12.4.5.8", "{:#}", report.json);
    }
    assert!(!folder.path("ran").exists());
}

#[test]
fn an_active_prefix_has_its_nvrtc_judged_against_the_driver() {
    let folder = Folder::new();
    folder.write("conda-meta/history", "");
    folder.write("lib/python3.12/site-packages/README.txt", "");
    for name in ["lib/libnvrtc.so.13", "lib/libnvrtc-builtins.so.13.5"] {
        symlink(Toolkit::cuda_13_5().root.join(name), folder.path(name)).unwrap();
    }
    let driver = Machine::default().version(13000).folder();
    Report::of(command("doctor", &[]).env("CONDA_PREFIX", folder.root()).env("LD_LIBRARY_PATH", driver))
        .has("warning[nvrtc-too-new]", &["NVRTC 13.5", "cuda-version=13.0"]);
}
