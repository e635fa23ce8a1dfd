//! The guard that steadies a thread.

mod memory;
mod thread;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    topics![memory, thread]
}
