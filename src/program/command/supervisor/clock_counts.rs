//! What the clocks of a translated command count.

use std::sync::Arc;

use ahash::AHashMap;

use crate::program::command::cache::Board;
use crate::program::command::clock::{Clock, ClockCounts, Readings};
use crate::program::command::types::ClockOptions;
use crate::sys::Errno;
use crate::sys::trace::Tracee;
use crate::translate::board::{Common, Field, Seat};
use crate::translate::weights::Quantity;

pub(in crate::program::command) enum TranslatedCounts {
    /// Each living thread has a seat.
    OnBoard(Arc<Board>, AHashMap<Tracee, Seat>),
    /// All of them show the sum of a watcher's answers.
    Chosen(u64),
}

impl TranslatedCounts {
    pub fn clock_on_board(quantity: Quantity, options: ClockOptions) -> Result<Clock<Self>, Errno> {
        let board = Board::new(quantity, options.is_per_thread)?;
        let counts = Self::OnBoard(board, AHashMap::new());
        let readings = Readings::new(counts, options.is_per_thread);
        Ok(Clock::new(readings, Some(options.event)))
    }

    pub fn watched_clock() -> Clock<Self> {
        Clock::new(Readings::new(Self::Chosen(0), false), None)
    }

    pub(super) fn board(&self) -> Option<&Arc<Board>> {
        match self {
            Self::OnBoard(board, _) => Some(board),
            Self::Chosen(_) => None,
        }
    }
}

impl ClockCounts for TranslatedCounts {
    fn of_command(&self) -> u64 {
        match self {
            Self::OnBoard(board, _) => board.count_of_command(),
            Self::Chosen(time) => *time,
        }
    }

    fn of_process(&self, member: Tracee) -> Option<u64> {
        match self {
            Self::OnBoard(board, seats) => Some(board.count_of_process(*seats.get(&member)?)),
            Self::Chosen(time) => Some(*time),
        }
    }

    fn of_thread(&self, thread: Tracee) -> Option<u64> {
        match self {
            Self::OnBoard(board, seats) => Some(board.count_of_thread(*seats.get(&thread)?)),
            Self::Chosen(time) => Some(*time),
        }
    }

    fn show_offset(&self, thread: Tracee, offset: u64) {
        if let Self::OnBoard(board, seats) = self {
            // Generated code reads only the one that its kind of clock needs.
            board.common(Common::Offset).set(offset);
            if let Some(seat) = seats.get(&thread) {
                board.field(seat.line, Field::Offset).set(offset);
            }
        }
    }

    fn see_every_read(&self, must_see: bool) {
        if let Self::OnBoard(board, _) = self {
            board.common(Common::MustStop).set(must_see.into());
        }
    }

    fn forget(&mut self, thread: Tracee) {
        if let Self::OnBoard(_, seats) = self {
            seats.remove(&thread);
        }
    }
}
