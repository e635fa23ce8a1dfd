//! The `pmcount` program, run as a user runs it. There is a module for each subcommand.
//!
//! These tests need nothing from the machine. Those of `stat`, `run` and `doctor` do, so they are in
//! `tests/kernel/cli` and `tests/simulated/cli`.

mod common;
mod saved;

mod aggregate;

mod diff;

#[cfg(has_perf)]
mod list;

mod report;
mod report_results;

mod export;
mod export_results;

mod choosing;
mod growth;
mod history;
mod lines;
mod queries;
mod rustc;
mod several;
mod unfinished;
mod walkthrough;
