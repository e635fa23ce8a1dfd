//! The criterion adapter, through real `cargo bench` runs of `fixture.rs`.

mod choosing;
mod comparing;
mod counting;
mod missing;
mod project;
mod saving;
mod threads;
mod translating;

use support::needs::Need;
use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    let tests = topics![
        choosing,
        comparing,
        counting,
        missing,
        saving,
        threads,
        translating
    ]
    .into_iter();
    tests
        .map(|test| test.release_only().needing(Need::Simulator))
        .collect()
}
