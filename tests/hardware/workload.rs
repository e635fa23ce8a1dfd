//! A loop of known length, and how far from that length a real PMU may count.

use std::ops::RangeInclusive;

use pmcount::{Builder, Counter};
use support::handle::{Handle, Kind};
use support::{assembly, assert_within, value};

pub const TURNS: u64 = 5000;
pub const INSTRUCTIONS: u64 = assembly::spin_instructions(TURNS);

/// Room for a bracket that is not taken off, for interrupts, and for exits to a hypervisor.
const SLACK: u64 = if cfg!(debug_assertions) { 4000 } else { 1000 };
/// Subtracting interrupts is known to undercount a little on some Intel CPUs.
const UNDERCOUNT: u64 = 10;

pub fn known_loop() {
    assembly::spin(TURNS);
}

/// A longer loop meets more interrupts.
pub fn about(expected: u64) -> RangeInclusive<u64> {
    expected - UNDERCOUNT..=expected + SLACK + expected / 10_000
}

/// A builder of readers that use `rdpmc` wherever it is offered, on a CPU with several types of core too.
pub fn from_registers(events: &str) -> Builder {
    Counter::builder(events).pin_to_core_type(true)
}

pub fn open_on_registers(kind: Kind, events: &str) -> Handle {
    match Kind::READERS.contains(&kind) {
        true => kind.build(from_registers(events)).unwrap(),
        false => kind.open(events),
    }
}

/// Checks the first events' counts. A disturbance can only add, so a count that is too high gets two more tries.
#[track_caller]
pub fn assert_counts(handle: &mut Handle, work: impl Fn(), expected: &[u64]) {
    let mut counts = handle.measure(&work);
    for _ in 0..2 {
        let mut pairs = counts.iter().zip(expected);
        if pairs.any(|(count, expected)| value(*count) > *about(*expected).end()) {
            counts = handle.measure(&work);
        }
    }
    for (at, expected) in expected.iter().enumerate() {
        assert_within(counts[at], about(*expected));
    }
}
