//! The subcommands whose results depend on the machine.

mod doctor;
mod run;
mod stat;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    topics![doctor, run, stat]
}
