//! What more than one subcommand uses.

pub mod attribution;
pub mod comparable;
pub mod document;
pub mod failure;
pub mod function_table;
pub mod label_filter;
pub mod long_text;
pub mod nesting;
pub mod number;
pub mod output;
pub mod printer;
pub mod reading;
pub mod result_names;
pub mod saving;
pub mod source;
pub mod statistic;
pub mod steadying;
