//! What only the translator could get wrong.

mod allocation;
#[cfg(has_translator)]
mod any_bytes;
#[cfg(has_translator)]
mod by_address;
mod calls;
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

use crate::support::suite::Test;

pub const TOPICS: &[&[Test]] = &[
    allocation::TESTS,
    #[cfg(has_translator)]
    any_bytes::TESTS,
    #[cfg(has_translator)]
    by_address::TESTS,
    calls::TESTS,
    faults::TESTS,
    flow::TESTS,
    functions::TESTS,
    interruption::TESTS,
    limits::TESTS,
    policy::TESTS,
    rewriting::TESTS,
    rseq::TESTS,
    state::TESTS,
    threads::TESTS,
    unwinding::TESTS,
];
