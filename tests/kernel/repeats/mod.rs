//! Repeats and budgets, elsewhere, where page faults and stepping have known answers.

mod budgets;
mod elsewhere;
mod runs;
mod translated;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    topics![budgets, elsewhere, runs, translated]
}
