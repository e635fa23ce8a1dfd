//! Reading profiles: sound ones against a model, and broken ones of every kind.

mod broken;
mod fuzzing;
mod harness;
mod model;
mod program;
mod sample;
