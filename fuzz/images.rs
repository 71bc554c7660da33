//! What the targets for device code share.

use cuvet_image::{Arch, Format, Runtime, Version, image_length, scan};
use cuvet_rules::binary::{Detail, findings, load_failure};
use cuvet_rules::compat::{Binary, Target, may_have_kernels};
use libfuzzer_sys::Corpus;

/// Reads and judges `bytes` as `inspect` and `check` do, if they are of one of these formats.
pub fn read(bytes: &[u8], formats: &[Format]) -> Corpus {
    if !formats.contains(&Format::of(bytes)) {
        return Corpus::Reject;
    }
    image_length(bytes);
    let modules = scan(bytes).modules;
    for image in modules.iter().flat_map(|module| &module.images) {
        assert!(image.stored_size() <= bytes.len() as u64);
        for kernel in image.symbols().unwrap_or_default().kernels {
            std::hint::black_box((kernel.param_bytes(), kernel.launch_bounds()));
        }
    }
    let has_kernels = modules.iter().map(may_have_kernels).collect();
    let binary = Binary { modules: &modules, has_kernels, runtime: Runtime::of(bytes) };
    let target = Target::new(Arch::new(90), Version::new(12 + bytes.len() as u16 % 2, 0));
    findings(&binary, &target, &binary.judge(&target, false), Detail::Brief);
    load_failure(bytes, &target);
    Corpus::Keep
}
