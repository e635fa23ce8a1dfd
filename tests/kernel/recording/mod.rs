//! The profiler.

mod failures;
mod spans;
mod threads;
mod translated;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    topics![failures, spans, threads, translated]
}
