//! The *board*, from which a command's threads read their counting clocks without stopping.
//!
//! All the command's processes share it. Each cache adds its one total to a *line* of its own, so the
//! count of the whole command is the sum of the lines. A line is used again without being zeroed.

pub(crate) const LINE_BYTES: u64 = 64;
/// The lines before this one hold the [`Common`] words.
pub(crate) const FIRST_LINE: u64 = 2;

#[derive(Clone, Copy)]
pub(crate) enum Common {
    /// How many bytes of the board have ever been in use.
    UsedBytes,
    /// Nonzero while the supervisor must see each read.
    MustStop,
    /// What the monotonic clock adds to the sum.
    Offset,
    /// The greatest sum that has been read. A running thread's total can dip, but a clock must not.
    Maximum = 8,
}

impl Common {
    pub fn offset(self) -> u64 {
        8 * self as u64
    }
}

/// The words of a line.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Total,
    /// The total when the line's present thread began, and when its process did.
    ThreadBase,
    ProcessBase,
    /// The first line of its process, or 0 if the line is free.
    Process,
    /// In a process's first line, the greatest count of that process that has been read.
    ProcessMaximum,
    /// What the thread's own monotonic clock adds to its count.
    Offset,
}

impl Field {
    pub fn offset(self, line: u64) -> u64 {
        line * LINE_BYTES + 8 * self as u64
    }
}

/// A cache's place on the board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub line: u64,
    /// The first line of its process.
    pub process: u64,
    /// Whether its thread has a monotonic clock of its own.
    pub is_per_thread: bool,
}
