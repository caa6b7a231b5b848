#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    shrike_fuzz::parameters(input);
});
