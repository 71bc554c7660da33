//! What success gives: signatures, files and reduced sources.

use std::fs;

use super::{Project, kernels, long_source, places};

const KERNELS: &str = "#include <cuda_fp16.h>\ntypedef float real;\n\
    namespace grid { struct Cell { int a; };\nextern \"C\" __global__ void fill(Cell *to, const Cell *from, size_t n) {} }\n\
    extern \"C\" __global__ void __launch_bounds__(128) sum(real *x, __half h) {\n\
    __shared__ real s[64]; s[threadIdx.x] = *x; __syncthreads(); *x = s[1]; }\n\
    template <class T> __global__ void scale(T *x) {}\n";

#[test]
fn lists_true_signatures_under_each_compiler() {
    let expected = [
        "fill(grid::Cell*, grid::Cell const*, unsigned long)",
        "scale<double>(double*)",
        "sum(float*, __half)",
    ];
    for (project, compiler) in
        [(Project::new(), "nvrtc"), (Project::new(), "nvcc"), (Project::nvrtc_12(), "nvrtc")]
    {
        let flags = ["a.cu", "--compiler", compiler, "--instantiate", "scale<double>", "--", "-Xptxas=-v"];
        let report = project.write("a.cu", KERNELS).json(&flags);
        assert_eq!(kernels(&report), expected, "{report:#}");
        let source = &report["sources"][0];
        assert!(
            source["kernels"][2]["shared_memory"] == 256
                && source["log"].as_str().unwrap().contains("256 bytes smem")
        );
    }
}

#[test]
fn nvrtc_in_place_of_nvcc_gives_the_same_types() {
    let project = Project::new();
    project.write("a.py", "SourceModule('#include <stdint.h>\\n__global__ void k(const uint8_t *, int8_t, int64_t, uint32_t) {}')");
    let [quick, real] = ["auto", "nvcc"].map(|compiler| project.json(&["a.py", "--compiler", compiler]));
    assert_eq!(quick["sources"][0]["compiler"], "nvrtc");
    assert_eq!(quick["sources"][0]["kernels"], real["sources"][0]["kernels"]);
    assert_eq!(kernels(&quick), ["k(unsigned char const*, signed char, long, unsigned int)"]);
}

#[test]
fn writes_a_file_for_each_architecture_and_remembers_it() {
    let project = Project::new();
    let flags = ["a.cu", "--arch", "A100", "--arch", "9.0", "-o", "out.cubin"];
    insta::assert_snapshot!(project.write("a.cu", KERNELS).compile(&flags).stdout);
    let cubin = fs::read(project.path("out.sm_80.cubin")).unwrap();
    assert_eq!(cuvet_image::scan(&cubin).modules[0].images[0].arch.number, 80);
    assert_eq!(project.json(&flags)["sources"][1]["cached"], true);
    project.compile(&["a.cu", "-o", "out.ptx"]);
    assert!(fs::read_to_string(project.path("out.ptx")).unwrap().contains(".entry sum"));
}

#[test]
fn a_target_keeps_its_suffix() {
    let project = Project::new();
    for (flag, target) in [("sm_90a", "sm_90a"), ("10.0f", "sm_100f"), ("H100", "sm_90")] {
        project.write("a.cu", "__global__ void k() {}").compile(&["a.cu", "--arch", flag, "-o", "out.ptx"]);
        assert!(
            fs::read_to_string(project.path("out.ptx")).unwrap().contains(&format!(".target {target}\n"))
        );
    }
}

#[test]
fn the_kept_command_runs_again() {
    let project = Project::new();
    project.write("a.py", "SourceModule('__global__ void k() {}')");
    let report = project.json(&["a.py", "--keep", "kept files"]);
    let kept = project.path(report["sources"][0]["kept"].as_str().unwrap());
    assert!(fs::read_to_string(kept.join("kernel.cu")).unwrap().starts_with("extern \"C\" {\n__global__"));
    assert!(kept.join("kernel.ptx").exists());
    fs::remove_file(kept.join("result.cubin")).unwrap();
    cuvet_testkit::succeed(
        std::process::Command::new("sh").arg(kept.join("command.txt")).current_dir(project.folder.path()),
    );
    assert!(kept.join("result.cubin").exists());
}

#[test]
fn reduces_500_lines_to_the_error() {
    let project = Project::new();
    for (mistake, message) in
        [("undeclared", "\"undeclared\" is undefined"), ("on_host()", "a host function")]
    {
        let source = long_source::with_mistake(mistake);
        assert!(source.lines().count() >= 500);
        let outcome = project.write("a.cu", source).compile(&[
            "a.cu",
            "--reduce",
            "--time-limit",
            "600",
            "-o",
            "small.cu",
        ]);
        assert!(outcome.status == Some(1) && outcome.stderr.contains("reducing: "), "{}", outcome.stderr);
        assert!(
            fs::read_to_string(project.path("small.cu")).unwrap().lines().count() <= 8,
            "{}",
            outcome.stdout
        );
        let findings = project.json(&["small.cu"])["findings"].take();
        assert!(
            findings[0]["message"].as_str().unwrap().contains(message) && findings[1].is_null(),
            "{findings:#}"
        );
    }
}

#[test]
fn a_main_that_is_switched_off_is_not_missed() {
    let project = Project::new();
    project.write("a.cu", "__global__ void k(float *a) {}\n#ifdef TEST\nint main() {}\n#endif\n");
    let report = project.json(&["a.cu"]);
    assert_eq!((places(&report).len(), kernels(&report)), (0, vec!["k(float*)"]));
}

#[test]
fn processes_share_the_cache_while_one_is_killed() {
    let project = Project::new();
    project.write("a.cu", "extern \"C\" __global__ void k(float *a) { *a = 1; }");
    let start = || project.command(&["a.cu"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    let [mut killed, first, second] = [(); 3].map(|()| start());
    // The folder appears when the quickest of them starts to write.
    while !project.path(".cache").exists() && killed.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    killed.kill().unwrap();
    let ends = [killed, first, second].map(|mut child| child.wait().unwrap().success());
    assert_eq!(ends[1..], [true, true]);
    let report = project.json(&["a.cu"]);
    assert_eq!((report["sources"][0]["cached"].as_bool(), kernels(&report)), (Some(true), vec!["k(float*)"]));
}
