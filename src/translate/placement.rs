//! Choosing addresses that the kernel would never give the program, so that its own do not move.

use super::layout::Layout;

const GIB: u64 = 1 << 30;
const STRIDE: u64 = (Layout::BYTES + Layout::BOARD_BYTES).next_multiple_of(Layout::ALIGNMENT);
/// The kernel puts a position-independent program here, and nothing below it.
const PROGRAMS: std::ops::Range<u64> = 0x5555_0000_0000..0x5700_0000_0000;
const ELSEWHERE: u64 = 0x3000_0000_0000;
/// No cache lies in the terabyte from here on either.
pub(crate) const UNUSED: u64 = ELSEWHERE + GIB;

/// The places for one process's caches. The first are within a 32-bit displacement of the
/// program, which spares most of its copies a borrowed register.
#[derive(Clone, Copy)]
pub(crate) struct CachePlaces {
    first: u64,
}

impl CachePlaces {
    pub fn near(program: u64) -> Self {
        let end = match program {
            // The heap grows upwards from the program, and `malloc` goes on elsewhere if it gets this far.
            ..GIB => 2 * GIB - STRIDE,
            _ if PROGRAMS.contains(&program) => program - GIB / 4,
            _ => ELSEWHERE,
        };
        Self {
            first: end - end % Layout::ALIGNMENT - STRIDE,
        }
    }

    pub fn nth_place(self, number: u64) -> Layout {
        let top = if number > 0 && self.first < 2 * GIB {
            ELSEWHERE
        } else {
            self.first
        };
        Layout::at(top.saturating_sub(number * STRIDE))
    }
}
