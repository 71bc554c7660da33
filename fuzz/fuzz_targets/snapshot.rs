//! The machine of a snapshot.

#![no_main]

use cuvet_rules::machine::{Machine, judge};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut document) = serde_json::from_slice::<serde_json::Value>(bytes) else { return };
    let Some(machine) = document.get_mut("machine") else { return };
    if let Ok(machine) = serde_json::from_value::<Machine>(machine.take()) {
        std::hint::black_box((judge(&machine), machine.targets()));
    }
});
