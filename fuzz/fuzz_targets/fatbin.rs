//! Fatbins, bare and in host files.

#![no_main]

use cuvet_image::Format;
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|bytes: &[u8]| -> Corpus {
    cuvet_fuzz::read(bytes, &[Format::Fatbin, Format::Elf, Format::Archive, Format::Other])
});
