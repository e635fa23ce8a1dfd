//! Repeats of hardware events, on the simulated PMU.

#[cfg(linux_x86_64)]
mod hardware;
#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(linux_x86_64)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(linux_x86_64)]
fn main() -> std::process::ExitCode {
    sim::main(hardware::trials())
}

#[cfg(not(linux_x86_64))]
fn main() -> std::process::ExitCode {
    use libtest_mimic::{Arguments, Completion, Trial};
    let ignored = || Ok(Completion::ignored_with("the rig needs x86-64 Linux"));
    let trials = vec![Trial::ignorable_test("simulated_pmu", ignored)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
