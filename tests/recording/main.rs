//! The profiler on the real kernel.

#[cfg(has_perf)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(has_perf)]
mod failures;
#[cfg(has_perf)]
mod spans;
#[cfg(has_perf)]
mod threads;
#[cfg(has_perf)]
mod translated;

#[cfg(has_perf)]
fn main() -> std::process::ExitCode {
    support::suite::run(&[
        spans::TESTS,
        threads::TESTS,
        failures::TESTS,
        translated::TESTS,
    ])
}

#[cfg(not(has_perf))]
fn main() {
    println!("ignored: needs Linux");
}
