//! Whatever is done to a file, reading it ends with an answer.

use std::fs;

use cuvet_image::{Length, Runtime, image_length, scan};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn images() -> Vec<Vec<u8>> {
    let folder = cuvet_testkit::repository().join("crates/cuvet-cli/tests/data/images");
    let names = [
        "004.cubin",
        "020.cubin",
        "006.cubin",
        "012.ptx",
        "029.fatbin",
        "069.fatbin",
        "105.fatbin",
        "123.fatbin",
    ];
    names.map(|name| fs::read(folder.join(name)).unwrap()).into()
}

/// The number of kernels, or `None` after a fault.
fn kernels(bytes: &[u8]) -> Option<usize> {
    let found = scan(bytes);
    Runtime::of(bytes);
    let images = found.modules.iter().flat_map(|module| &module.images);
    let counts: Vec<_> = images.map(|image| Some(image.symbols().ok()?.kernels.len())).collect();
    counts.into_iter().sum::<Option<usize>>().filter(|_| found.errors.is_empty())
}

#[test]
fn no_part_of_an_image_passes_for_the_whole() {
    for image in images() {
        let whole = kernels(&image);
        assert!(whole > Some(0));
        for length in (0..image.trim_ascii_end().len()).step_by(7) {
            assert!(kernels(&image[..length]) < whole, "{length} of {} bytes", image.len());
        }
    }
}

#[test]
fn an_images_length_is_found_without_reading_past_it() {
    for image in images() {
        let mut known = 0;
        let length = loop {
            match image_length(&image[..known]) {
                Length::AtLeast(more) => known = more as usize,
                length => break length,
            }
        };
        assert_eq!(
            length,
            if image.starts_with(b"//") { Length::Text } else { Length::Known(image.len() as u64) }
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damage_never_yields_a_module_outside_the_file(
        mut image in prop::sample::select(images()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![Just(0u8), Just(0xff), any::<u8>()], 1..9usize), 1..6),
        embedded: bool,
    ) {
        for (place, byte, length) in edits {
            let start = place.index(image.len());
            image[start..].iter_mut().take(length).for_each(|old| *old = byte);
        }
        if embedded {
            image.insert(0, 1);
        }
        kernels(&image);
        for module in scan(&image).modules {
            prop_assert_eq!(module.bytes, &image[module.offset..][..module.bytes.len()]);
        }
    }
}
