//! The profile reader on any bytes. docs/testing.md has the command.

#![no_main]

#[path = "../../tests/formats/profile/harness.rs"]
mod harness;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = bytes.to_vec();
    harness::check(&file);
    harness::repair(&mut file);
    harness::check(&file);
});
