//! Event names against perf, libpfm4, this machine's sysfs and the simulated PMU's.

#[cfg(linux_x86_64)]
#[path = "../cli/common.rs"]
mod common;
#[cfg(linux_x86_64)]
mod portable;
#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(linux_x86_64)]
#[path = "../support/mod.rs"]
mod support;
#[cfg(linux_x86_64)]
mod trials;

#[cfg(linux_x86_64)]
fn main() -> std::process::ExitCode {
    sim::main(trials::all().into_iter().chain(portable::all()).collect())
}

#[cfg(not(linux_x86_64))]
fn main() {
    println!("ignored: needs x86-64 Linux");
}
