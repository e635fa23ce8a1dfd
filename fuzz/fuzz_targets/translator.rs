//! The block translator on any bytes. docs/testing.md has the command.

#![no_main]

#[path = "../../tests/instrumented/translated/output.rs"]
mod output;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    output::check(bytes);
});
