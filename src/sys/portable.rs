//! Known workloads for CPUs that have no assembly here.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A lower bound: the compiler decides the true figure.
pub(crate) const SPIN_INSTRUCTIONS: u64 = 1;

pub(crate) fn spin(iterations: u64) {
    for iteration in 0..iterations {
        black_box(iteration);
    }
}

pub(crate) fn locked_instruction() {
    black_box(&AtomicUsize::new(0)).fetch_add(1, Ordering::SeqCst);
}
