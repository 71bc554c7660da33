//! Python sources, for `compile`.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    cuvet_compile::python::sources("script.py".as_ref(), text, &[]);
    cuvet_compile::defines_main(text);
});
