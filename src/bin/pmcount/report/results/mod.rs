//! The report of saved results.

pub mod document;
pub mod json;
pub mod page;
pub mod view;
