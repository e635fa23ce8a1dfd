//! The `pmcount` program, run as a user runs it. There is a module for each subcommand.

#[path = "../support/cargo.rs"]
mod cargo;
mod common;
#[path = "../support/profile_file.rs"]
mod profile_file;

mod aggregate;

mod diff;

#[cfg(has_perf)]
mod list;

mod report;

mod export;

mod growth;
mod rustc;
mod unfinished;
mod walkthrough;
