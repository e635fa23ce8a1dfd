//! The criterion adapter, through real `cargo bench` runs of `fixture.rs` and the example.

use std::process::ExitCode;

#[cfg(linux_x86_64)]
#[path = "../support/cargo.rs"]
mod cargo;
#[cfg(linux_x86_64)]
mod choosing;
#[cfg(linux_x86_64)]
mod comparing;
#[cfg(linux_x86_64)]
mod counting;
#[cfg(linux_x86_64)]
mod missing;
#[cfg(linux_x86_64)]
mod project;
#[cfg(linux_x86_64)]
mod saving;
#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(linux_x86_64)]
#[path = "../support/mod.rs"]
mod support;
#[cfg(linux_x86_64)]
mod translating;

#[cfg(linux_x86_64)]
fn main() -> ExitCode {
    let topics = [
        choosing::trials(),
        comparing::trials(),
        counting::trials(),
        missing::trials(),
        saving::trials(),
        translating::trials(),
    ];
    sim::main(topics.into_iter().flatten().collect())
}

#[cfg(not(linux_x86_64))]
fn main() -> ExitCode {
    use libtest_mimic::{Arguments, Completion, Trial};
    let ignored = || Ok(Completion::ignored_with("the fixture needs x86-64 Linux"));
    let trials = vec![Trial::ignorable_test("criterion", ignored)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
