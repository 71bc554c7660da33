//! In front of NVIDIA's own libcuda, which answers lookups without a GPU.

use cuvet_testkit::conda_packages;

use super::*;

/// The driver of CUDA 12.9.
fn driver() -> PathBuf {
    conda_packages("compat-575.57.08", &["cuda-compat-impl=575.57.08"]).join("cuda-compat")
}

#[test]
fn conda_libcuda_gives_the_same_functions_through_the_layer() {
    let script = "nm -D --defined-only \"$0\"/libcuda.so.1 | grep -o ' cu[A-Z].*' | ./lookup";
    let (driver, mut alone) = (driver(), Command::new("sh"));
    let words = ["sh", "-c", script, driver.to_str().unwrap()];
    let alone = succeed(alone.args(&words[1..]).current_dir(&*PROGRAMS).env("LD_LIBRARY_PATH", &driver));
    let behind = Outcome::of(&mut run_on(&driver, &words)).stdout;
    assert!(alone.lines().count() > 600);
    assert_eq!(behind.replace("@layer", ""), alone);
    assert_has(
        &behind,
        &[
            "cuMemAlloc_v2@layer",
            "cuLaunchKernel_ptsz@layer",
            "cuGetProcAddress_v2@layer",
            "cuCtxCreate_v3@layer",
        ],
    );
    // However a wrapped function is found, it is the wrapper.
    for wrapped in behind
        .split_whitespace()
        .filter_map(|answer| answer.strip_suffix("@layer"))
        .collect::<std::collections::HashSet<_>>()
    {
        assert!(!behind.contains(&format!(" {wrapped} ")), "{wrapped} went past the layer");
    }
}

#[test]
fn conda_libcuda_is_too_old_for_a_cuda_13_runtime() {
    let outcome = Outcome::of(&mut run_on(&driver(), &["./wrong_arch"]));
    assert_eq!(outcome.stdout, "answer = 0\n");
    assert_has(
        &outcome.stderr,
        &["error[runtime-too-new]", "12.9", "580", "wrong_arch.cu:", "cuvet: 1 error"],
    );
}
