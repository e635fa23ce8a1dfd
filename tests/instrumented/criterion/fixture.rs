//! Benchmarks with known counts, which the tests pick by name and steer by environment variables.

#[cfg(linux_x86_64)]
mod workloads;

#[cfg(linux_x86_64)]
fn main() {
    let fail_if = |moment| assert_ne!(std::env::var("FIXTURE_FAILS").as_deref(), Ok(moment));
    fail_if("before");
    workloads::first_group();
    fail_if("between");
    workloads::second_group();
    fail_if("after");
}

#[cfg(not(linux_x86_64))]
fn main() {}
