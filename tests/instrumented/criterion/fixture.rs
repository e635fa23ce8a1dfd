//! Benchmarks with known counts, which the tests pick by name and steer by environment variables.

#[cfg(linux_x86_64)]
mod workloads;

#[cfg(linux_x86_64)]
criterion::criterion_main!(workloads::first_group, workloads::second_group);

#[cfg(not(linux_x86_64))]
fn main() {}
