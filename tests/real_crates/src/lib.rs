//! Deterministic workloads on published crates.

pub mod inputs;
pub mod workloads;
