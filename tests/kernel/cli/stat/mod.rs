//! `pmcount stat`.

mod counting;
mod ending;
mod program;
mod results;
mod streams;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    let tests = topics![counting, ending, results, streams].into_iter();
    tests
        .map(|test| test.set_up_by(|| _ = program::open()))
        .collect()
}
