//! A loop of known length, and how far from that length a real PMU may count.

use std::ops::RangeInclusive;

use pmcount::Count;

use crate::support::handle::Handle;
use crate::support::{assembly, value};

pub const TURNS: u64 = 5000;
pub const INSTRUCTIONS: u64 = assembly::spin_instructions(TURNS);

/// Room for a bracket that is not taken off, for interrupts, and for exits to a hypervisor.
const SLACK: u64 = if cfg!(debug_assertions) { 4000 } else { 1000 };
/// Subtracting interrupts is known to undercount a little on some Intel CPUs.
const UNDERCOUNT: u64 = 10;

pub fn known_loop() {
    assembly::spin(TURNS);
}

pub fn about(expected: u64) -> RangeInclusive<u64> {
    expected - UNDERCOUNT..=expected + SLACK
}

/// Each event's lowest count in a few tries, which is the one least disturbed.
pub fn quietest(handle: &mut Handle, work: impl Fn()) -> Vec<Count> {
    let lower = |(a, b): (Count, Count)| std::cmp::min_by_key(a, b, |&count| value(count));
    let tries = (0..3).map(|_| handle.measure(&work));
    tries
        .reduce(|best, next| best.into_iter().zip(next).map(lower).collect())
        .unwrap()
}
