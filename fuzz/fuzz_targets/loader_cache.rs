//! `ld.so.cache`.

#![no_main]

use std::sync::LazyLock;

use cuvet_host::loader::Loader;
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    FILE.as_file().set_len(bytes.len() as u64).unwrap();
    std::os::unix::fs::FileExt::write_all_at(FILE.as_file(), bytes, 0).unwrap();
    std::hint::black_box(Loader::default().with_cache(FILE.path()));
});
