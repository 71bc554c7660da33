//! What `check` finds between libraries, each beside what the real loader does.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use cuvet_testkit::Toolkit;

use super::{Folder, Report, command};
use crate::Outcome;

const ELSEWHERE: &str = "check --gpu H100 --driver 580";

fn runpath(folder: &Path) -> String {
    format!("-Wl,--enable-new-dtags,-rpath,{}", folder.display())
}

/// What the loader says when `library` is opened.
fn dlopen(folder: &Folder, library: &Path) -> String {
    let source = "#include <dlfcn.h>\n#include <stdio.h>
        int main(int count, char **words) { if (!dlopen(words[1], RTLD_NOW)) puts(dlerror()); }";
    Outcome::of(Command::new(folder.cc("open", source, &[&"-ldl"])).arg(library)).stdout
}

#[test]
fn an_older_nvjitlink_on_the_library_path_beats_the_run_path() {
    let [old, new] = [Toolkit::cuda_13_0(), Toolkit::cuda_13_5()].map(|toolkit| toolkit.root.join("lib"));
    let folder = Folder::new();
    let source = "int __nvJitLinkDestroy_13_5(void *); int main() { __nvJitLinkDestroy_13_5(0); }";
    let library = new.join("libnvJitLink.so.13");
    let program = folder.cc("app", source, &[&library, &runpath(&new)]);
    Report::of(&mut command(ELSEWHERE, &[&program])).is_clean();

    let real = Outcome::of(Command::new(&program).env("LD_LIBRARY_PATH", &old));
    assert!(real.stderr.contains("undefined symbol: __nvJitLinkDestroy_13_5"), "{}", real.stderr);
    Report::of(command(ELSEWHERE, &[&program]).env("LD_LIBRARY_PATH", &old))
        .has(
            "error[missing-symbol]",
            &["__nvJitLinkDestroy_13_5", "13.0.88", "13.5.79", "from LD_LIBRARY_PATH"],
        )
        .lacks("shadowed-library");
    let report = Report::of(command("doctor", &[&program]).env("LD_LIBRARY_PATH", &old));
    let library = &report.json["libraries"][0];
    assert_eq!(
        [&library["loaded"]["reason"], &library["shadowed"][0]["reason"]],
        ["ld-library-path", "runpath"]
    );

    // The older kind of run path wins.
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", new.display());
    let program = folder.cc("app", source, &[&new.join("libnvJitLink.so.13"), &rpath]);
    Report::of(command(ELSEWHERE, &[&program]).env("LD_LIBRARY_PATH", &old)).is_clean();
}

#[test]
fn symbols_and_versions_that_a_library_lacks() {
    let folder = Folder::new();
    let script = |version| {
        format!("-Wl,--version-script,{}", folder.write("map", format!("{version} {{ *; }};")).display())
    };
    let nccl = folder.cc("libnccl.so.2", "void ncclCommRegister() {} void ncclGetVersion() {}", &[]);
    let cudnn = folder.cc("libcudnn.so.9", "void cudnnCreate() {}", &[&script("NEW")]);
    let own = folder.cc("libown.so", "void ncclHelper() {}", &[]);
    let source = "void ncclCommRegister(), ncclHelper(), cudnnCreate(); void f() { ncclCommRegister(); ncclHelper(); cudnnCreate(); }";
    let user = folder.cc("libuser.so", source, &[&nccl, &cudnn, &own, &runpath(folder.root())]);
    Report::of(&mut command(ELSEWHERE, &[&user])).is_clean();

    folder.cc("libnccl.so.2", "void ncclGetVersion() {}", &[]);
    folder.cc("libcudnn.so.9", "void cudnnCreate() {}", &[&script("OLD")]);
    assert!(dlopen(&folder, &user).contains("version `NEW' not found"));
    Report::of(&mut command(ELSEWHERE, &[&user]))
        .has("error[missing-symbol]", &["needs ncclCommRegister, which"])
        .has("error[missing-symbol]", &["symbol version NEW"]);
}

#[test]
fn a_missing_library_is_an_error_only_where_that_is_proven() {
    let folder = Folder::new();
    // No machine has a CUDA 99.
    let library = folder.cc("app/lib/libcublas.so.99", "", &[]);
    let program = folder.cc("app/bin/app", "int main() {}", &[&library]);
    Report::of(&mut command("check", &[&program])).has("error[missing-library]", &["libcublas.so.99"]);
    Report::of(&mut command("check", &[&folder.path("app")]))
        .has("error[missing-library]", &["app/lib to LD_LIBRARY_PATH"]);
    Report::of(command("check", &[&program]).env("LD_LIBRARY_PATH", folder.path("app/lib")))
        .lacks("missing-library");
    let elsewhere = Report::of(&mut command(ELSEWHERE, &[&program]));
    assert_eq!(elsewhere.has("warning[missing-library]", &["libcublas.so.99"]).status, Some(0));
}

#[test]
fn packages_load_each_others_libraries_and_pick_among_builds() {
    let folder = Folder::new();
    let site = |name: &str| format!("venv/lib/python3.12/site-packages/{name}");
    let installed = folder.cc(&site("nvidia/cu98/lib/libcublas.so.98"), "", &[]);
    let [other, optional] = ["libcublas.so.99", "libcutensor.so.99"].map(|name| folder.cc(name, "", &[]));
    folder.cc(&site("ops/libops_cuda98.so"), "", &[&installed]);
    folder.cc(&site("ops/libops_cuda99.so"), "", &[&other]);
    folder.cc(&site("ops/extra.so"), "", &[&optional]);
    for words in [ELSEWHERE, "check"] {
        for path in ["venv".to_owned(), site("ops")] {
            let report = Report::of(&mut command(words, &[&folder.path(&path)]));
            report.has("note[missing-library]", &["optional", "libcutensor.so.99"]);
            assert!(!report.json.to_string().contains("libcublas"), "{:#}", report.json);
        }
    }
    folder.cc(&site("other/core.so"), "", &[&other]);
    Report::of(&mut command(ELSEWHERE, &[&folder.path("venv")]))
        .has("error[missing-library]", &["core.so depends on libcublas.so.99", "libcublas.so.98"]);

    let wheel = folder.path("ops-1.0-py3-none-any.whl");
    let mut zip = Command::new("python3");
    cuvet_testkit::succeed(
        zip.args(["-m", "zipfile", "-c"])
            .arg(&wheel)
            .args(["ops", "other", "nvidia"].map(|name| folder.path(&site(name)))),
    );
    Report::of(&mut command(ELSEWHERE, &[&wheel]))
        .has("note[missing-library]", &["libcublas.so.99"])
        .is_clean();
}

#[test]
fn driver_calls_need_libcuda_and_a_driver_that_has_them() {
    let folder = Folder::new();
    let source = "int cuCtxCreate_v4(); int f() { return cuCtxCreate_v4(); }";
    let unlinked = folder.cc("libunlinked.so", source, &[]);
    assert!(dlopen(&folder, &unlinked).contains("undefined symbol: cuCtxCreate_v4"));
    Report::of(&mut command(ELSEWHERE, &[&unlinked]))
        .has("warning[driver-not-linked]", &["cuCtxCreate_v4", "-lcuda"]);

    let driver = cuvet_test_driver::Machine::default().library();
    let linked = folder.cc("liblinked.so", source, &[&driver]);
    Report::of(&mut command(ELSEWHERE, &[&linked])).is_clean();
    Report::of(&mut command("check --gpu H100 --driver 550", &[&linked]))
        .has("error[missing-driver-function]", &["cuCtxCreate_v4 (CUDA 12.5)", "driver 555"]);

    let program = folder.cc("app", "int main() {}", &[&unlinked, &driver, &runpath(folder.root())]);
    Report::of(&mut command(ELSEWHERE, &[&unlinked, &program])).is_clean();
}

#[test]
fn relocatable_code_needs_its_device_link() {
    let folder = Folder::new();
    let object = folder.nvcc("rdc.o", "__global__ void k() {}", "-dc -arch=sm_90 -Xcompiler -fPIC");
    let toolkit = Toolkit::cuda_13_0();
    let lib = toolkit.root.join("lib");
    let broken =
        folder.cc("libbroken.so", "", &[&object, &lib.join("libcudart.so.13"), &runpath(&lib), &"-lstdc++"]);
    assert!(dlopen(&folder, &broken).contains("undefined symbol: __cudaRegisterLinkedBinary"));
    Report::of(&mut command(ELSEWHERE, &[&broken]))
        .has("error[missing-device-link]", &["-dlink"])
        .lacks("missing-symbol");
    let linked =
        toolkit.build("liblinked.so", &[&object], &["-shared", "-arch=sm_90", "-Xcompiler", "-fPIC"]);
    Report::of(&mut command(ELSEWHERE, &[&linked])).is_clean();
}

#[test]
fn nvrtc_needs_its_builtins() {
    let folder = Folder::new();
    let lib = Toolkit::cuda_13_0().root.join("lib");
    symlink(lib.join("libnvrtc.so.13"), folder.path("libnvrtc.so.13")).unwrap();
    let source = "int nvrtcCreateProgram(), nvrtcCompileProgram();
        int main() { void *p; nvrtcCreateProgram(&p, \"\", 0, 0, 0, 0); return nvrtcCompileProgram(p, 0, 0); }";
    let program = folder.cc("app", source, &[&lib.join("libnvrtc.so.13")]);
    let outcomes = |flags: &Path, path: &Path| {
        let program = if flags.as_os_str().is_empty() {
            program.clone()
        } else {
            folder.cc("app2", source, &[&lib.join("libnvrtc.so.13"), &runpath(flags)])
        };
        let report = Report::of(command(ELSEWHERE, &[&program]).env("LD_LIBRARY_PATH", path));
        let compiles = Command::new(&program).env("LD_LIBRARY_PATH", path).status().unwrap().success();
        (report.json.to_string().contains("depends on libnvrtc-builtins.so.13.0"), compiles)
    };
    let none = Path::new("");
    for (runpath, library_path) in [(none, folder.root()), (none, &lib), (&lib, none)] {
        let (reported, compiles) = outcomes(runpath, library_path);
        assert_ne!(reported, compiles, "run path {runpath:?}, library path {library_path:?}");
    }
}
