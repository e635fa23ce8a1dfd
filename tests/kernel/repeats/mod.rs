//! Repeats and budgets, where page faults and stepping have known answers.

mod budgets;
mod runs;
mod translated;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    topics![budgets, runs, translated]
}
