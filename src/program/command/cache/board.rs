//! The supervisor's side of the board.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::sys::Errno;
use crate::sys::trace::SystemVSegment;
use crate::translate::board::{Common, FIRST_LINE, Field, LINE_BYTES, Seat};
use crate::translate::layout::{Layout, Word};
use crate::translate::weights::{Quantities, Quantity, Weights};

pub(in crate::program::command) struct Board {
    pub segment: SystemVSegment,
    quantity: Quantity,
    is_per_thread: bool,
    free_lines: Mutex<BTreeSet<u64>>,
    /// The command can write to the board, so its own count of the lines is not trusted.
    lines: Word,
}

/// A cache's line, which is free again when this is dropped.
pub(in crate::program::command) struct BoardLine {
    board: Arc<Board>,
    pub seat: Seat,
}

impl Board {
    pub fn new(quantity: Quantity, is_per_thread: bool) -> Result<Arc<Self>, Errno> {
        Ok(Arc::new(Self {
            segment: SystemVSegment::new(Layout::BOARD_BYTES)?,
            quantity,
            is_per_thread,
            free_lines: Mutex::default(),
            lines: Word::from(FIRST_LINE),
        }))
    }

    /// Whether the supervisor must bring the lines up to date for each read.
    pub fn needs_every_read(&self) -> bool {
        Quantities::only(self.quantity).need_probes()
    }

    pub fn common(&self, word: Common) -> &Word {
        &self.segment.memory.words()[word.offset() as usize / 8]
    }

    pub fn field(&self, line: u64, field: Field) -> &Word {
        &self.segment.memory.words()[field.offset(line) as usize / 8]
    }

    /// `sibling` is any seat of the same process, unless this is its first.
    pub fn take_line(self: &Arc<Self>, sibling: Option<Seat>) -> Result<BoardLine, Errno> {
        let line = (self.free_lines.lock().pop_first()).unwrap_or(self.lines.get());
        if line >= Layout::BOARD_BYTES / LINE_BYTES {
            return Err(Errno(libc::ENOSPC));
        }
        self.lines.set(self.lines.get().max(line + 1));
        let process = sibling.map_or(line, |it| it.process);
        let field = |field| self.field(line, field);
        field(Field::ProcessBase).set(field(Field::Total).get());
        field(Field::ProcessMaximum).set(0);
        field(Field::Process).set(process);
        (self.common(Common::UsedBytes)).set(self.lines.get() * LINE_BYTES);
        let seat = Seat {
            line,
            process,
            is_per_thread: self.is_per_thread,
        };
        let board = Arc::clone(self);
        Ok(BoardLine { board, seat })
    }

    // These three work out what the generated routine does.

    pub fn count_of_command(&self) -> u64 {
        let totals = (FIRST_LINE..self.lines.get()).map(|it| self.field(it, Field::Total).get());
        (self.common(Common::Maximum)).raise_to(totals.fold(0, u64::wrapping_add))
    }

    pub fn count_of_process(&self, seat: Seat) -> u64 {
        let counts = (FIRST_LINE..self.lines.get())
            .filter(|line| self.field(*line, Field::Process).get() == seat.process)
            .map(|line| self.since(line, Field::ProcessBase));
        (self.field(seat.process, Field::ProcessMaximum))
            .raise_to(counts.fold(0, u64::wrapping_add))
    }

    pub fn count_of_thread(&self, seat: Seat) -> u64 {
        self.since(seat.line, Field::ThreadBase)
    }

    fn since(&self, line: u64, base: Field) -> u64 {
        (self.field(line, Field::Total).get()).wrapping_sub(self.field(line, base).get())
    }
}

impl BoardLine {
    /// The line's thread must be stopped.
    pub fn add(&self, amount: Weights) {
        let total = self.board.field(self.seat.line, Field::Total);
        total.set(total.get().wrapping_add(amount[self.board.quantity]));
    }
}

impl Drop for BoardLine {
    fn drop(&mut self) {
        self.board.field(self.seat.line, Field::Process).set(0);
        self.board.free_lines.lock().insert(self.seat.line);
    }
}
