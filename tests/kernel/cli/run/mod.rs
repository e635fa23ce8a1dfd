//! `pmcount run`. Each test has a process of its own, so it may filter its own system calls.

mod cargo;
mod command;
mod programs;
mod random;

use std::sync::{Arc, LazyLock};

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    // The first test builds them, and the last one to end removes them.
    let folder = Arc::new(LazyLock::new(programs::build));
    let with_programs = |test: Test| {
        let folder = Arc::clone(&folder);
        test.prepared_by(move |command| programs::put_on_path(&folder, command))
    };
    topics![command, random]
        .into_iter()
        .map(with_programs)
        .chain(topics![cargo])
        .collect()
}
