//! Logs, for `explain`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    cuvet_explain::explain_log(bytes);
    cuvet_explain::look_up(&String::from_utf8_lossy(bytes));
});
