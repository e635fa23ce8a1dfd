//! What only the translator could get wrong.

mod allocation;
#[cfg(has_translator)]
mod any_bytes;
#[cfg(has_translator)]
mod by_address;
mod calls;
mod contexts;
mod events;
mod faults;
mod flow;
mod functions;
mod interruption;
mod kernels;
mod limits;
#[cfg(has_translator)]
mod output;
mod policy;
mod rewriting;
mod rseq;
mod state;
mod threads;
mod unwinding;

use support::{Test, topics};

pub fn tests() -> Vec<Test> {
    topics![
        allocation,
        #[cfg(has_translator)]
        any_bytes,
        #[cfg(has_translator)]
        by_address,
        calls,
        contexts,
        events,
        faults,
        flow,
        functions,
        interruption,
        limits,
        policy,
        rewriting,
        rseq,
        state,
        threads,
        unwinding,
    ]
}
