//! Tests on the simulated x86 PMU of `tests/sim`.

use std::process::ExitCode;

#[cfg(linux_x86_64)]
#[path = "../support/cargo.rs"]
mod cargo;
#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(linux_x86_64)]
#[path = "../support/mod.rs"]
mod support;

// With `path`, the topics' files sit beside this one.
#[cfg(linux_x86_64)]
#[path = "topics.rs"]
mod topics;

#[cfg(linux_x86_64)]
fn main() -> ExitCode {
    sim::main(topics::trials())
}

#[cfg(not(linux_x86_64))]
#[path = "../sim/absent.rs"]
mod absent;

#[cfg(not(linux_x86_64))]
fn main() -> ExitCode {
    absent::main("simulated_pmu")
}
