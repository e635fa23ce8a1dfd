//! The criterion adapter, through real `cargo bench` runs of `fixture.rs`.

mod choosing;
mod comparing;
mod counting;
#[cfg(feature = "cli")]
mod gating;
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
        #[cfg(feature = "cli")]
        gating,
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
