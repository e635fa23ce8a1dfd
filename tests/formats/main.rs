//! The files that pmcount writes and reads. These tests need nothing from the machine.

mod allocations;
mod profile;
#[cfg(feature = "serde")]
mod results;
