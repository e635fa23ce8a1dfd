//! How many iterations a sample has. Time has no part in that, so the same code always gets the same.

use pmcount::__program::{ENOUGH_ITERATIONS, long_count};

pub const FEWEST: u64 = 2;
/// A read of the clock stops the thread for about as long as this many instructions take.
const READ: u64 = 50_000;

/// What work costs to count, in instructions. Those who wait for a nanosecond could have run one.
pub fn effort(instructions: u64, clock_reads: u64, waited_nanoseconds: u64) -> u64 {
    (instructions.saturating_add(clock_reads * READ)).saturating_add(waited_nanoseconds)
}

pub fn is_affordable(effort: u64) -> bool {
    effort <= long_count()
}

/// The iterations for a benchmark, given the effort of some. It is a power of two, as criterion's are.
pub fn wanted(iterations: u64, effort: u64) -> u64 {
    let affordable = long_count() / (effort / iterations).max(1);
    1 << affordable.clamp(FEWEST, ENOUGH_ITERATIONS).ilog2()
}
