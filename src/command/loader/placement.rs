//! Choosing addresses that the kernel would never give the program, so that its own do not move.

use crate::command::cache::Segment;

const GIB: u64 = 1 << 30;
/// A multiple of the branch table's size, to which a segment must be aligned.
const STRIDE: u64 = Segment::BYTES.next_multiple_of(1 << 20);
/// The kernel puts a position-independent program here, and nothing below it.
const PROGRAMS: std::ops::Range<u64> = 0x5555_0000_0000..0x5700_0000_0000;
const ELSEWHERE: u64 = 0x3000_0000_0000;

/// The places for one process's segments. The first are within a 32-bit displacement of the
/// program, which spares most of its copies a borrowed register.
pub(in crate::command) struct Placement {
    next: u64,
}

impl Placement {
    pub fn near(program: u64) -> Self {
        let end = match program {
            // The heap grows upwards from the program, and `malloc` goes on elsewhere if it gets this far.
            ..GIB => 2 * GIB - STRIDE,
            _ if PROGRAMS.contains(&program) => program - GIB / 4,
            _ => ELSEWHERE,
        };
        Self {
            next: end - end % (1 << 20) - STRIDE,
        }
    }

    pub(super) fn next(&mut self) -> u64 {
        let place = self.next;
        self.next = if place < 2 * GIB {
            ELSEWHERE
        } else {
            place - STRIDE
        };
        place
    }
}
