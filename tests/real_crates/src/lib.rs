//! Deterministic workloads on published crates.

mod inputs;
pub mod workloads;
