//! The `pmcount` program on simulated machines.

mod doctor;
mod list;
mod stat;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    topics![doctor, list, stat]
}
