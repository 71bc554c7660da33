//! The data against CUDA's headers, and the patterns against what real compilers print.

use std::fs;
use std::process::Command;

use cuvet_explain::{api, explain_log, look_up};
use cuvet_testkit::Toolkit;
use regex::Regex;

fn header(name: &str) -> String {
    let bytes = fs::read(Toolkit::cuda_13_5().root.join("include").join(name)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn every_code_has_an_entry_that_agrees_with_the_headers() {
    let code = r"(?m)^\s*(CUDA_(?:ERROR_\w+|SUCCESS)|cudaError\w+|cudaSuccess|NVRTC_(?:ERROR_\w+|SUCCESS))\s*=\s*(\d+)";
    let text = ["cuda.h", "driver_types.h", "nvrtc.h"].map(header).concat();
    let mut count = 0;
    for found in Regex::new(code).unwrap().captures_iter(&text) {
        let (name, number) = (&found[1], &found[2]);
        // Only the offset at which old runtimes passed on the driver's codes.
        if name == "cudaErrorApiFailureBase" {
            continue;
        }
        let entry = look_up(name).pop().unwrap_or_else(|| panic!("{name} has no entry"));
        assert_eq!(entry.code, number.parse().ok(), "{name}");
        assert!(entry.names.iter().any(|known| known.name == name), "{name}");
        assert!(!entry.causes.is_empty() && entry.causes.iter().all(|cause| !cause.fix.is_empty()), "{name}");
        let comment = text[..found.get_match().start()].rsplit("/**").next().unwrap();
        let is_sticky = comment.contains("relaunched") && !name.starts_with("NVRTC");
        assert!(entry.poisons_context || !is_sticky, "{name}");
        count += 1;
    }
    assert!(count > 250, "{count}");
}

#[test]
fn every_version_of_every_driver_function_is_listed() {
    let text = header("cudaTypedefs.h");
    let typedefs = Regex::new(r"\*PFN_(cu\w+?)_v(\d{4,5})(_pt..)?\)").unwrap();
    assert!(typedefs.find_iter(&text).count() > 600);
    for found in typedefs.captures_iter(&text) {
        let version = cuvet_image::Version::from_cuda_number(found[2].parse().unwrap());
        let (name, stream) = (&found[1], found.get(3).map_or("", |suffix| suffix.as_str()));
        let symbols = ["", "_v2", "_v3", "_v4"].map(|suffix| format!("{name}{suffix}{stream}"));
        assert!(
            symbols.iter().any(|symbol| api::function(symbol).unwrap().since == Some(version)),
            "{}",
            &found[0]
        );
    }
}

/// Each is a header, a statement, and the cause that the compiler's or linker's complaint must get.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("cuda_runtime.h", "cuMemGetAddressRange(0, 0, 0);", "driver-header-missing"),
    ("cuda.h", "cuMemGetAddressRange(0, 0, 0);", "driver-not-linked"),
    ("cuda.h", "CUcontext c; unsigned flags = 0; cuCtxCreate(&c, flags, 0);", "signature-changed"),
    ("cuda.h", "size_t base, size; cuMemGetAddressRange(&base, &size, 0);", "device-pointer-type"),
    ("cuda.h", "void *p = 0; cuMemFree(p);", "device-pointer-type"),
    ("cuda.h", "cudaError_t result = cuInit(0);", "result-types-mixed"),
    ("cuda.h", "const void *table; cudaGetExportTable(&table, 12000);", "export-table-takes-uuid"),
    ("cuda.h", "cudaMemPrefetchAsync(0, 8, 1, 0);", "signature-changed"),
    ("cuda.h", "cudaDeviceProp p; return p.clockRate;", "removed-from-api"),
];

#[test]
fn what_nvcc_and_the_host_compiler_print_is_recognised() {
    let toolkit = Toolkit::cuda_13_0();
    for (include, statement, cause) in MISTAKES {
        let folder = cuvet_testkit::cached("mixup", (&toolkit.root, include, statement), |folder| {
            let source =
                format!("#include <cuda_runtime.h>\n#include <{include}>\nint main() {{\n{statement}\n}}\n");
            let mut host = Command::new("c++");
            host.arg("-I").arg(toolkit.root.join("include"));
            for (mut compiler, file) in [(toolkit.nvcc(), "main.cu"), (host, "main.cpp")] {
                fs::write(folder.join(file), &source).unwrap();
                let output = compiler.arg(file).current_dir(folder).output().unwrap();
                fs::write(folder.join(format!("{file}.log")), output.stderr).unwrap();
            }
        });
        for log in ["main.cu.log", "main.cpp.log"].map(|log| fs::read_to_string(folder.join(log)).unwrap()) {
            let found = explain_log(log.as_bytes()).unwrap_or_else(|| panic!("{log}"));
            assert_eq!(found.causes[0].id, *cause, "{log}");
        }
    }
}
