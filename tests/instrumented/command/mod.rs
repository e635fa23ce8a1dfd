//! `pmcount stat` of translated events, which translates a whole command.
//!
//! Small C and assembly programs are compared with their native runs and with a ptrace stepper. Some are
//! generated, with random branches and calls and a timer that interrupts their translation.

mod behaviour;
mod changing;
mod counts;
mod events;
mod gaps;
mod kernel;
mod maze;
mod names;
mod rig;

use support::needs::Need;
use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    let needing_tools = |test: Test| {
        test.needing(Need::Compiler)
            .needing(Need::Simulator)
            .needing(Need::Personality)
    };
    topics![behaviour, changing, counts, events, gaps, kernel, names]
        .into_iter()
        .map(needing_tools)
        .map(|test| test.set_up_by(rig::open_program))
        .collect()
}
