//! Software events on the real kernel. They have known answers, and need no PMU.

#[cfg(has_perf)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(has_perf)]
mod accounting;
#[cfg(has_perf)]
mod choosing;
#[cfg(has_perf)]
mod errors;
#[cfg(has_perf)]
mod fork;
#[cfg(has_perf)]
mod known_answers;
#[cfg(has_perf)]
mod resources;
#[cfg(has_perf)]
mod targets;

#[cfg(has_perf)]
fn main() -> std::process::ExitCode {
    support::suite::run(&[
        known_answers::TESTS,
        accounting::TESTS,
        targets::TESTS,
        fork::TESTS,
        errors::TESTS,
        choosing::TESTS,
        resources::TESTS,
    ])
}

#[cfg(not(has_perf))]
fn main() {
    println!("ignored: needs Linux");
}
