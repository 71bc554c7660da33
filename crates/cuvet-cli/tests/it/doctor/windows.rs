//! Windows' imports, followed through the folders given.

use super::{Folder, Report, command};

/// A DLL that imports `cudnnCreate` from each of `imports`, and exports the function `export`.
fn dll(imports: &[&str], export: &str) -> Vec<u8> {
    let mut file = vec![0; 0x800];
    let mut put = |at: usize, bytes: &[u8]| file[at..at + bytes.len()].copy_from_slice(bytes);
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    put(0, b"MZ");
    put(0x3c, b"\x40\0\0\0PE\0\0\x64\x86\x01\0");
    put(0x54, b"\xf0\0\x22\x20\x0b\x02");
    // The directories of exports and imports; then one section, whose addresses are its offsets.
    put(0xc4, &words(&[16, 0x200, 0x100, 0x300, 0x100]));
    put(0x148, &[b".rdata\0\0", &words(&[0x600, 0x200, 0x600, 0x200])[..]].concat());
    put(0x210, &words(&[1, 1, 1, 0x228, 0x22c, 0x230, 0x7f0, 0x240]));
    put(0x240, export.as_bytes());
    put(0x400, &words(&[0x410]));
    put(0x412, b"cudnnCreate");
    for (index, name) in imports.iter().enumerate() {
        put(0x300 + 20 * index, &words(&[0x400, 0, 0, 0x500 + 0x40 * index as u32, 0x400]));
        put(0x500 + 0x40 * index, name.as_bytes());
    }
    file
}

#[test]
fn a_provider_needs_cudnn_9_and_the_environment_has_8() {
    let folder = Folder::new();
    let site = |name: &str| format!("venv/Lib/site-packages/{name}");
    folder.write(
        &site("onnxruntime/capi/onnxruntime_providers_cuda.dll"),
        dll(&["KERNEL32.dll", "cudnn64_9.dll"], "GetProvider"),
    );
    folder.write(&site("torch/lib/cudnn64_8.dll"), dll(&[], "cudnnCreate"));
    let check = || Report::of(&mut command("check --gpu RTX4090", &[&folder.path("venv")]));
    check().has(
        "error[missing-library]",
        &["onnxruntime_providers_cuda.dll depends on cudnn64_9.dll", "cudnn64_8.dll", "126"],
    );

    folder.write(&site("torch/lib/CUDNN64_9.DLL"), dll(&[], "cudnnOther"));
    check().has("error[missing-symbol]", &["cudnnCreate"]).lacks("missing-library");
    folder.write(&site("torch/lib/CUDNN64_9.DLL"), dll(&[], "cudnnCreate"));
    check().is_clean();
}

#[test]
fn imports_are_followed_from_folder_to_folder() {
    let folder = Folder::new();
    let plugin = folder.write("app/plugin.dll", dll(&["Helper.dll"], "start"));
    folder.write("app/helper.dll", dll(&["cudnn64_9.dll"], "cudnnCreate"));
    folder.write("cudnn/bin/cudnn64_9.dll", dll(&[], "cudnnCreate"));
    Report::of(&mut command("check --gpu RTX4090", &[&plugin]))
        .has("warning[missing-library]", &["helper.dll depends on cudnn64_9.dll"]);
    Report::of(&mut command("check --gpu RTX4090", &[&plugin, &folder.path("cudnn")])).is_clean();
}
