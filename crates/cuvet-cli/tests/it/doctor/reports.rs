//! Failures that people report, rebuilt from real files. Those that need another system are in `snapshots`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use cuvet_testkit::{Toolkit, cached, conda_packages, pip_packages, wheel};

use super::{Folder, Report, command, stored};

const KERNEL: &str = "__global__ void step(float *x) { *x = 1; } int main() { step<<<1, 1>>>(0); }";

fn compat(version: &str) -> PathBuf {
    conda_packages(&format!("compat-{version}"), &[&format!("cuda-compat-impl={version}")])
        .join("cuda-compat")
}

#[test]
fn conda_compat_libcuda_shadows_the_hosts() {
    let newer = compat("595.45.04").join("libcuda.so.595.45.04");
    let host = cached("host-driver", &newer, |folder| {
        fs::hard_link(&newer, folder.join("libcuda.so.595.45.04")).unwrap();
        symlink("libcuda.so.595.45.04", folder.join("libcuda.so.1")).unwrap();
    });
    let path = std::env::join_paths([compat("575.57.08"), host]).unwrap();
    let report = Report::of(command("doctor", &[]).env("LD_LIBRARY_PATH", path));
    report.has("error[compat-driver]", &["libcuda 575.57.08 shadows", "595.45.04", "from LD_LIBRARY_PATH"]);
    assert_eq!(report.json["machine"]["driver"]["cuda"], "12.9");
}

#[test]
fn conda_stub_is_loaded_in_place_of_the_driver() {
    let prefix = conda_packages("stub", &["cuda-driver-dev_linux-64=13.2.75"]);
    let folder = Folder::new();
    let stub = folder.path("lib/libcuda.so.1");
    fs::copy(prefix.join("targets/x86_64-linux/lib/stubs/libcuda.so"), &stub).unwrap();
    let path = std::env::join_paths([folder.path("lib"), cuvet_test_driver::folder()]).unwrap();
    Report::of(command("doctor", &[]).env("LD_LIBRARY_PATH", path))
        .has("error[stub-driver]", &["it shadows", "from LD_LIBRARY_PATH"]);

    let program = folder.cc("app", "int main() {}", &[&stub, &"-Wl,-rpath,$ORIGIN/lib"]);
    Report::of(&mut command("check --gpu H100", &[&program])).has("error[stub-driver]", &["run path"]);
}

#[test]
fn conda_libcuda_575_is_too_old_for_a_cuda_13_package() {
    let bindings = wheel("cuda-bindings==13.0.3", None);
    Report::of(command("check", &[&bindings]).env("LD_LIBRARY_PATH", compat("575.57.08")))
        .has("error[runtime-too-new]", &["driver 580", "575.57.08"]);
    Report::of(&mut command("check --gpu H100 --driver 580", &[&bindings])).is_clean();
}

#[test]
fn bindings_look_up_functions_that_the_driver_lacks() {
    // The strings are packed as rustc packs cudarc's.
    let source = r#"#include <dlfcn.h>
        const char *names = "libcuda.socuInit\0cuCtxCreate_v4\0cuGetProcAddress_v2\0Expected symbol in library";
        int main() { return !dlsym(dlopen("libcuda.so.1", RTLD_NOW), names); }"#;
    let folder = Folder::new();
    let program = folder.cc("infer", source, &[&"-ldl"]);
    Report::of(&mut command("check --gpu A100 --driver 535", &[&program]))
        .has("warning[missing-driver-function]", &["cuCtxCreate_v4", "cuda-12020"]);
    Report::of(&mut command("check --gpu A100 --driver 555", &[&program])).is_clean();
}

#[test]
fn libraries_with_static_runtimes_share_a_kernel() {
    let folder = Folder::new();
    let pair = |flags: &str| {
        ["graph", "geo"].map(|name| {
            let source = format!("template <class T> __global__ void scan(T *x) {{ *x = 1; }} void {name}() {{ scan<int><<<1, 1>>>(0); }}");
            folder.nvcc(&format!("lib{name}.so"), &source, format!("-shared -arch=sm_90 -Xcompiler -fPIC {flags}").trim())
        })
    };
    let check = |[a, b]: &[PathBuf; 2]| Report::of(&mut command("check --gpu H100", &[a, b]));
    // These were nvcc's defaults before CUDA 13.
    let exported = "-static-global-template-stub=false -device-entity-has-hidden-visibility=false";
    let libraries = pair(exported);
    check(&libraries)
        .has("warning[shared-kernels]", &["libgeo.so", "libgraph.so", "scan<int>", "-fvisibility=hidden"]);
    let program = folder.cc("routeplan", "int main() {}", &[&libraries[0], &libraries[1]]);
    Report::of(&mut command("check --gpu H100", &[&program])).has("warning[shared-kernels]", &["scan<int>"]);
    check(&pair("")).is_clean();
    check(&pair(&format!("{exported} -Xlinker -Bsymbolic"))).is_clean();
}

#[test]
fn code_for_other_gpus_only() {
    let folder = Folder::new();
    let source = format!("__constant__ float taps[4]; {KERNEL}");
    let program = folder.nvcc("ampere", &source, "-gencode arch=compute_86,code=sm_86");
    // An invalid device symbol; a wheel from before the GPU; one of two GPUs left out.
    Report::of(&mut command("check --gpu RTX2070", &[&program]))
        .has("error[no-kernel-image]", &["compute_75"]);
    Report::of(&mut command("check --gpu RTX5070", &[&program])).has("error[no-kernel-image]", &["sm_120"]);
    let mixed = Report::of(&mut command("check --machine", &[&stored("mixed-gpus"), &program]));
    mixed.has("error[no-kernel-image]", &["Quadro P2000"]);
    assert_eq!([0, 1].map(|target| &mixed.json["targets"][target]["verdict"]), ["runs", "fails"]);
}

#[test]
fn ptx_for_a_newer_gpu() {
    let ptx = Folder::new().nvcc("step.ptx", KERNEL, "-ptx -arch=compute_75");
    let report = Report::of(&mut command("check --gpu GTX1070", &[&ptx]));
    report.has("error[no-kernel-image]", &["sm_61"]);
    assert_eq!(report.json["targets"][0]["files"][0]["modules"][0]["error"], 218);
}

#[test]
fn a_kernel_is_compiled_out_for_the_older_gpu() {
    let source = "extern \"C\" __global__ void blend_f32() {}\n#if __CUDA_ARCH__ >= 800\nextern \"C\" __global__ void blend_bf16() {}\n#endif\n";
    let flags = "-fatbin -gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80";
    let fatbin = Folder::new().nvcc("blend.fatbin", source, flags);
    Report::of(&mut command("check --gpu RTX2070", &[&fatbin]))
        .has("note[kernel-compiled-out]", &["blend_bf16", "sm_80", "__CUDA_ARCH__"]);
    Report::of(&mut command("check --gpu A100", &[&fatbin])).lacks("kernel-compiled-out");
}

#[test]
fn nvrtc_is_older_than_the_gpu() {
    let site = pip_packages("nvrtc-11.7", &["nvidia-cuda-nvrtc-cu11==11.7.99"]);
    Report::of(&mut command("check --gpu RTX4090", &[&site]))
        .has("warning[nvrtc-architecture]", &["11.7", "11.8", "compute_86"]);
    Report::of(&mut command("check --gpu RTX3090", &[&site])).is_clean();
}

#[test]
fn nvrtc_writes_ptx_that_is_newer_than_the_driver() {
    let lib = Toolkit::cuda_13_5().root.join("lib");
    let folder = Folder::new();
    let check = |function: &str, driver: &str| {
        let source =
            format!("int nvrtcGetPTX(), {function}(); int f() {{ return nvrtcGetPTX() + {function}(); }}");
        let library = folder.cc("libsimulate.so", &source, &[&lib.join("libnvrtc.so.13")]);
        Report::of(
            command(&format!("check --gpu A100 --driver {driver}"), &[&library]).env("LD_LIBRARY_PATH", &lib),
        )
    };
    check("nvrtcGetPTXSize", "580")
        .has("warning[nvrtc-too-new]", &["NVRTC 13.5", "222", "cuda-version=13.0"]);
    check("nvrtcGetCUBIN", "580").is_clean();
    check("nvrtcGetPTXSize", "620").lacks("nvrtc-too-new");
}
