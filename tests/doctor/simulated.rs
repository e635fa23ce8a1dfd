//! `pmcount doctor` on simulated machines.

#[cfg(linux_x86_64)]
mod machines;
#[cfg(linux_x86_64)]
mod report;
#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(linux_x86_64)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(linux_x86_64)]
fn main() -> std::process::ExitCode {
    sim::main(machines::trials())
}

#[cfg(not(linux_x86_64))]
#[path = "../sim/absent.rs"]
mod absent;

#[cfg(not(linux_x86_64))]
fn main() -> std::process::ExitCode {
    absent::main("simulated_pmu")
}
