//! What more than one subcommand uses.

pub mod comparable;
pub mod long_text;
pub mod nesting;
pub mod output;
pub mod reading;
pub mod saving;
pub mod source;
pub mod steadying;
