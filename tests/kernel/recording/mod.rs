//! The profiler.

mod failures;
mod global;
mod queries;
mod spans;
mod threads;
mod translated;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    topics![failures, global, queries, spans, threads, translated]
}
