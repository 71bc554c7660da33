//! Each cause, as CUDA 13.0 shows it and as other releases must agree.

use cuvet_testkit::Toolkit;

use super::{Project, places};

const KERNEL: &str = "__global__ void k(float *x) { *x = 1; }\n";
const SHARED: &str = "__global__ void k(int *x) {\n    __shared__ int tile[100000];\n    tile[x[0]] = 1;\n    x[0] = tile[x[1]];\n}\n";
const NVRTC: &[&str] = &["--compiler", "nvrtc"];
const NVCC: &[&str] = &["--compiler", "nvcc"];

/// The file's name, its content, the flags, and the findings' rules and places.
type Case = (&'static str, &'static str, &'static [&'static str], &'static [&'static str]);

const UNDER_NVRTC: &[Case] = &[
    (
        "follow_on.cu",
        "__global__ void k(float *x, int count) {\n    int i = threadIdx.x\n    float y = 2;\n    if (i < cuont) x[i] = y;\n    x[cuont] = y;\n}\n",
        NVRTC,
        &["compile-error 3:5", "compile-error 4:13"],
    ),
    (
        "unknown_type.cu",
        "__global__ void k(half *x,\n                  int n) {\n    x[n] = 0;\n}\n",
        NVRTC,
        &["compile-error 1:19"],
    ),
    (
        "brace.cu",
        "__global__ void a(int *x) {\n    if (*x) {\n}\n__global__ void b() {}\n",
        NVRTC,
        &["compile-error 4:21"],
    ),
    ("unused.cu", "__global__ void k() { int unused; }\n", &[], &["compile-warning 1:27"]),
    ("near_miss.cu", "#include \"helper.h\"\n", NVRTC, &["header-not-found 1:10"]),
    ("host_header.cu", "#include <cstdint>\n", NVRTC, &["host-header 1:10"]),
    ("host_function.cu", "int twice(int x) { return 2 * x; }\n", NVRTC, &["host-code-on-device 1:5"]),
    (
        "unresolved.cu",
        "__device__ float f(float);\n__device__ float f(int) { return 1; }\n__global__ void k(float *x) { *x = f(*x); }\n",
        NVRTC,
        &["unresolved-device-function 1:18"],
    ),
    ("shared.cu", SHARED, NVRTC, &["static-shared-memory 2:5"]),
    ("old_gpu.cu", KERNEL, &["--arch", "sm_35"], &["unsupported-architecture"]),
    ("flags.cu", KERNEL, &["--compiler", "nvrtc", "--", "-rdc=true", "-ewp"], &["conflicting-flags"]),
    (
        "template.cu",
        "template <class T> __device__ T get(T x) { return x.value; }\ntemplate <class T> __global__ void k(T *x) { *x = get(*x); }\n",
        &["--compiler", "nvrtc", "--instantiate", "k<int>"],
        &["compile-error 1:51"],
    ),
    (
        "cupy_cases.py",
        "import cupy as cp\n\nlimits = cp.RawKernel(r'''\n#include <cfloat>\n''', 'k')\nfast = cp.RawModule(code='', options=('-O3',))\nmangled = cp.RawKernel('__global__ void k(float *x) {}', 'k')\nbuilt = cp.RawKernel(f'{limits}', 'k')\n",
        &["--compiler", "auto"],
        &["host-header 4:10", "invalid-flag 6:11", "symbol-not-found 7:14", "source-skipped 8:12"],
    ),
];

const UNDER_NVCC: &[Case] = &[
    (
        "host_call.cu",
        "int twice(int x) { return 2 * x; }\n__global__ void k(int *x) { *x = twice(*x); }\n",
        &[],
        &["host-code-on-device 2:34"],
    ),
    (
        "needs_nvcc.cu",
        "#include <stdio.h>\n__global__ void k() { printf(\"x\"); }\n",
        &[],
        &["host-header 1:10"],
    ),
    ("new_gpu.cu", KERNEL, &["--compiler", "nvcc", "--arch", "sm_130"], &["unsupported-architecture"]),
    ("debug.cu", KERNEL, &["--compiler", "nvcc", "--", "-G", "-lineinfo"], &["conflicting-flags"]),
    (
        "no_gcc.cu",
        KERNEL,
        &["--compiler", "nvcc", "--", "-ccbin", "/nowhere/g++"],
        &["unsupported-host-compiler"],
    ),
    (
        "new_gcc.cu",
        KERNEL,
        &["--compiler", "nvcc", "--", "-Xcompiler=-U__GNUC__,-D__GNUC__=99"],
        &["unsupported-host-compiler"],
    ),
    ("unlinked.cu", "void solve(int);\nint main() { solve(1); }\n", NVCC, &["link-error 1:6"]),
    (
        "pycuda_header.py",
        "from pycuda.compiler import SourceModule\n\nSOURCE = \"\"\"\n#include \"helpers.h\"\n\"\"\"\n\nSourceModule(SOURCE, include_dirs=[\".\"])\n",
        &[],
        &["header-not-found 4:10"],
    ),
    (
        "pycuda_template.py",
        "module = SourceModule(\"\"\"\n    template <class T> __device__ T twice(T x) { return 2 * x; }\n    __global__ void k(float *x) { *x = twice(*x); }\n\"\"\")\n",
        &[],
        &["cpp-in-extern-c 2:5"],
    ),
    (
        "pycuda_cpp_header.py",
        "module = SourceModule(\"\"\"\n#include <stdio.h>\n#include <complex>\n\"\"\")\n",
        &[],
        &["cpp-in-extern-c 3:10"],
    ),
    (
        "pycuda_stdio.py",
        "SourceModule('#include <stdio.h>\\n__global__ void k() { printf(\"x\"); }')\n",
        &[],
        &[],
    ),
    (
        "pycuda_texture.py",
        "SourceModule('''\ntexture<float, 2> image;\n__global__ void k(float *x) { *x = tex2D(image, 0, 0); }''')\n",
        &[],
        &["api-mixup 2:1"],
    ),
    (
        "pycuda_libc.py",
        "SourceModule('__global__ void random(float *x) {}')\n",
        &[],
        &["cpp-in-extern-c 1:31"],
    ),
    (
        "pycuda_fine.py",
        "SourceModule('__global__ void k(int32_t *x) { *x = INT_MAX * M_PI / 4; }')\n",
        &[],
        &[],
    ),
];

fn agree(project: &Project, cases: &[Case]) {
    project.write("helpers.h", "");
    for (name, source, flags, expected) in cases {
        let report = project.write(name, source).json(&[&[*name], *flags].concat());
        assert_eq!(places(&report), *expected, "{report:#}");
    }
}

#[test]
fn each_cause_is_named() {
    let project = Project::new();
    project.write("helpers.h", "");
    for (name, source, flags, _) in UNDER_NVRTC.iter().chain(UNDER_NVCC) {
        let outcome = project.write(name, source).compile(&[&[*name], *flags].concat());
        let mut text = project.scrub(&outcome.stdout);
        // The host's own headers differ from machine to machine.
        if name.contains("cpp_header") {
            text = text
                .lines()
                .take(5)
                .chain(text.lines().filter(|line| line.contains("= help")))
                .collect::<Vec<_>>()
                .join("\n");
        }
        insta::assert_snapshot!(*name, format!("{text}{}\nexit status {:?}", outcome.stderr, outcome.status));
    }
}

#[test]
fn the_newest_release_agrees() {
    agree(&Project::with("CUDA_HOME", Toolkit::cuda_13_5().root), &[UNDER_NVRTC, UNDER_NVCC].concat());
}

#[test]
fn nvrtc_12_agrees() {
    agree(&Project::nvrtc_12(), UNDER_NVRTC);
}

#[test]
fn conda_12_agrees() {
    agree(&Project::conda_12(), &[UNDER_NVRTC, UNDER_NVCC].concat());
}

#[test]
fn an_error_inside_a_library_is_placed_at_the_line_that_uses_it() {
    let project = Project::new();
    let overloads: String =
        (0..9).map(|n| format!("struct S{n} {{}};\n__device__ void use(S{n});\n")).collect();
    project.write("deep.h", overloads + "template <class T> __device__ void apply(T x) { use(x); }\n");
    project.write("a.cu", "#include \"deep.h\"\n__global__ void k() {\n    apply(1);\n}\n");
    let report = project.json(&["a.cu"]);
    let locations = report["findings"][0]["locations"].as_array().unwrap();
    let lines: Vec<String> =
        locations.iter().map(|at| format!("{}:{}", at["file"].as_str().unwrap(), at["line"])).collect();
    assert_eq!(lines, ["a.cu:3", "deep.h:19"], "{report:#}");
}

#[test]
fn options_known_only_at_run_time_leave_no_error() {
    let script = "cp.RawModule(code='__global__ void k(int *x) { *x = N; }', options=(f'-DN={n}',))";
    let project = Project::new();
    let report = project.write("a.py", script).json(&["a.py"]);
    assert_eq!([&report["findings"][0]["severity"], &report["sources"][0]["status"]], ["warning", "skipped"]);
    assert_eq!(project.json(&["a.py", "-DN=4"])["sources"][0]["status"], "compiled");
}
