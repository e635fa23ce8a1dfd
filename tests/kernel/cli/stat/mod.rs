//! `pmcount stat` and `pmcount compare`.

mod comparing;
mod counting;
mod ending;
mod like_perf;
mod program;
mod results;
mod streams;
mod usage;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    let tests = topics![
        comparing, counting, ending, like_perf, results, streams, usage
    ]
    .into_iter();
    tests
        .map(|test| test.set_up_by(|| _ = program::open()))
        .collect()
}
