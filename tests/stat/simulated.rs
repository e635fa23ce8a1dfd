//! `pmcount stat` with hardware events, on the simulated PMU.

#[cfg(linux_x86_64)]
#[path = "../cli/common.rs"]
mod common;
#[cfg(linux_x86_64)]
mod hardware;
#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;

#[cfg(linux_x86_64)]
fn main() -> std::process::ExitCode {
    sim::main(hardware::trials())
}

#[cfg(not(linux_x86_64))]
fn main() -> std::process::ExitCode {
    use libtest_mimic::{Arguments, Completion, Trial};
    let ignored = || Ok(Completion::ignored_with("the rig needs x86-64 Linux"));
    let trials = vec![Trial::ignorable_test("stat_on_a_pmu", ignored)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
