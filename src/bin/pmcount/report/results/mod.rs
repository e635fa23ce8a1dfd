//! The report of saved results.

pub mod json;
pub mod markdown;
pub mod text;
pub mod view;
