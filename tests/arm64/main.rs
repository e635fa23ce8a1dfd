//! Exact answers on a real arm64 kernel. `tests/arm64/run` runs these in a guest of their own, where
//! counts have no noise and system settings may be changed. Anywhere else they are ignored.

#[cfg(has_perf)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(has_perf)]
mod exact;
#[cfg(has_perf)]
mod limits;
#[cfg(all(has_perf, feature = "cli"))]
mod program;

#[cfg(has_perf)]
fn main() -> std::process::ExitCode {
    support::suite::run(&[
        exact::TESTS,
        limits::TESTS,
        #[cfg(feature = "cli")]
        program::TESTS,
    ])
}

#[cfg(not(has_perf))]
fn main() {
    println!("ignored: needs Linux");
}
