//! The report of a profile.

mod coverage;
pub mod gather;
pub mod json;
mod rows;
pub mod text;
