//! The guard that steadies a thread, on the real kernel.

#[cfg(has_perf)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(has_perf)]
mod memory;
#[cfg(has_perf)]
mod thread;

#[cfg(has_perf)]
fn main() -> std::process::ExitCode {
    support::suite::run(&[thread::TESTS, memory::TESTS])
}

#[cfg(not(has_perf))]
fn main() {
    println!("ignored: needs Linux");
}
