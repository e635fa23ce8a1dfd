//! What more than one subcommand uses.

pub mod annotation;
pub mod attribution;
pub mod benchmark_filter;
pub mod comparable;
pub mod destination;
pub mod document;
pub mod escape;
pub mod failure;
pub mod function_table;
pub mod history;
pub mod label_filter;
pub mod listing;
pub mod long_text;
pub mod nesting;
pub mod number;
pub mod output;
pub mod page;
pub mod printer;
pub mod reading;
pub mod result_names;
pub mod saving;
pub mod source;
pub mod stacks;
pub mod statistic;
pub mod steadying;
