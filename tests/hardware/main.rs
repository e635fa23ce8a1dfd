//! Hardware events on a real PMU. Without one they are ignored, or fail if `PMCOUNT_REQUIRE_PMU=1`.

#[cfg(has_perf)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(has_perf)]
mod capacity;
#[cfg(has_perf)]
mod disturbances;
#[cfg(has_perf)]
mod interrupts;
#[cfg(has_perf)]
mod known_loops;
#[cfg(has_perf)]
mod registers;
#[cfg(has_perf)]
mod workload;

#[cfg(has_perf)]
fn main() -> std::process::ExitCode {
    support::suite::run(&[
        known_loops::TESTS,
        registers::TESTS,
        interrupts::TESTS,
        capacity::TESTS,
        disturbances::TESTS,
    ])
}

#[cfg(not(has_perf))]
fn main() {
    println!("ignored: needs Linux");
}
