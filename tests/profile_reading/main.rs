//! Reading profiles: sound ones against a model, and broken ones of every kind.

#[path = "../support/profile_file.rs"]
mod profile_file;

mod allocations;
mod broken;
mod fuzzing;
mod harness;
mod model;
mod program;
mod sample;
