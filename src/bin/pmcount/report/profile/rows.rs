//! The rows of a report, as a forest: every view is files, threads, labels or arguments under one another.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use pmcount::__program::{RowAmounts, Sums};
use pmcount::profile::Record;

use crate::shared::long_text::LONG;

/// What a row stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RowName {
    /// An index into the files.
    File(usize),
    /// An index into the threads of all the files.
    Thread(usize),
    Label(Rc<str>),
    NumberArgument(u64),
    TextArgument(Rc<str>),
}

impl RowName {
    /// Has only the start of a text, as a long one can be in many rows.
    fn sort_key(&self) -> (u8, u64, &[u8]) {
        let (kind, number, text) = match self {
            Self::File(index) | Self::Thread(index) => (0, *index as u64, ""),
            Self::Label(text) => (1, 0, &**text),
            Self::NumberArgument(number) => (2, *number, ""),
            Self::TextArgument(text) => (3, 0, &**text),
        };
        (kind, number, &text.as_bytes()[..text.len().min(LONG)])
    }
}

pub struct ReportRow {
    pub name: RowName,
    /// The parent is always an earlier row.
    pub parent: Option<usize>,
}

/// Which of its figures ranks a row and gives its share. No row has more of it than its parent.
#[derive(Clone, Copy, PartialEq)]
pub enum RankedBy {
    Own,
    Total,
}

impl RankedBy {
    pub fn of(self, figures: RowAmounts) -> u64 {
        match self {
            Self::Own => figures.own.counted(),
            Self::Total => figures.total.counted(),
        }
    }
}

/// A row's place in the printed order.
pub struct PrintedRow {
    pub row: usize,
    pub depth: usize,
    /// An index into the lines.
    pub parent: Option<usize>,
}

/// Sums whose rows have names and parents.
pub struct Rows {
    pub weight: RankedBy,
    rows: Vec<ReportRow>,
    sums: Sums,
}

impl Deref for Rows {
    type Target = Sums;

    fn deref(&self) -> &Sums {
        &self.sums
    }
}

impl DerefMut for Rows {
    fn deref_mut(&mut self) -> &mut Sums {
        &mut self.sums
    }
}

impl Rows {
    pub fn new(events: usize, weight: RankedBy) -> Self {
        Self {
            weight,
            rows: Vec::new(),
            sums: Sums::new(events),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn push(&mut self, parent: Option<usize>, name: RowName) -> usize {
        self.rows.push(ReportRow { name, parent });
        self.sums.push()
    }

    pub fn row(&self, row: usize) -> &ReportRow {
        &self.rows[row]
    }

    /// Adds a span to a row whose total is its self amount plus whatever is carried up to it.
    pub fn add_as_self(&mut self, row: usize, end: &Record<'_>) {
        self.add_span(row, end);
        self.add_totals(row, end.self_amounts().iter().copied());
    }

    /// Adds each row's totals to all its ancestors'.
    pub fn carry_totals_up(&mut self) {
        for (index, row) in self.rows.iter().enumerate().rev() {
            if let Some(parent) = row.parent {
                self.sums.carry_totals(index, parent);
            }
        }
    }

    /// The `limit` heaviest rows, each followed by its children from the heaviest down.
    pub fn lines(&self, event: usize, limit: usize) -> Vec<PrintedRow> {
        let mut depths: Vec<usize> = Vec::with_capacity(self.len());
        for row in &self.rows {
            depths.push(row.parent.map_or(0, |parent| depths[parent] + 1));
        }
        // Depth breaks ties, so that no row is chosen without its parent.
        let rank = |&row: &usize| {
            let weight = self.weight.of(self.figures(row)[event]);
            (
                Reverse(weight),
                depths[row],
                self.rows[row].name.sort_key(),
                row,
            )
        };
        let mut chosen: Vec<usize> = (0..self.len()).collect();
        if limit < chosen.len() {
            chosen.select_nth_unstable_by_key(limit, rank);
            chosen.truncate(limit);
        }
        chosen.sort_unstable_by_key(rank);

        let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
        for &row in chosen.iter().rev() {
            children.entry(self.rows[row].parent).or_default().push(row);
        }
        let mut lines_under = |row, parent| {
            let rows = children.remove(&row).unwrap_or_default().into_iter();
            let depths = &depths;
            rows.map(move |row| PrintedRow {
                row,
                depth: depths[row],
                parent,
            })
        };
        let mut pending: Vec<PrintedRow> = lines_under(None, None).collect();
        let mut lines = Vec::with_capacity(chosen.len());
        while let Some(line) = pending.pop() {
            pending.extend(lines_under(Some(line.row), Some(lines.len())));
            lines.push(line);
        }
        lines
    }
}
