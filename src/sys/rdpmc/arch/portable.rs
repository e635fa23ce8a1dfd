//! Known workloads for CPUs that have no assembly here.

use std::hint::black_box;

/// A lower bound: the compiler decides the true figure.
pub(crate) const SPIN_INSTRUCTIONS: u64 = 1;

pub(crate) fn spin(iterations: u64) {
    for iteration in 0..iterations {
        black_box(iteration);
    }
}
