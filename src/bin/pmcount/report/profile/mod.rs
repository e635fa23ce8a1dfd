//! The report of one profile or several.

pub mod breakdown;
mod coverage;
pub mod document;
pub mod files;
pub mod gather;
pub mod json;
mod numbered;
pub mod page;
pub mod rows;
pub mod stacks;
