//! The rows of a report, as a forest: every view is files, threads, labels or arguments under one another.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::AddAssign;
use std::rc::Rc;

use pmcount::profile::{Activity, Amount, Record, RecordKind};

use crate::shared::long_text::LONG;

/// What a row stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    /// An index into the files.
    File(usize),
    /// An index into the threads of all the files.
    Thread(usize),
    Label(Rc<str>),
    NumberArgument(u64),
    TextArgument(Rc<str>),
}

impl Name {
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

#[derive(Clone, Copy, Default)]
pub struct Figure {
    pub counted: u64,
    pub is_lower_bound: bool,
}

impl From<Amount> for Figure {
    fn from(amount: Amount) -> Self {
        Self {
            counted: amount.counted(),
            is_lower_bound: amount.value().is_none(),
        }
    }
}

impl AddAssign for Figure {
    fn add_assign(&mut self, other: Self) {
        let sum = self.counted.checked_add(other.counted);
        self.counted = sum.unwrap_or(u64::MAX);
        self.is_lower_bound |= other.is_lower_bound || sum.is_none();
    }
}

/// A row's figures for one event.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub own: Figure,
    pub total: Figure,
}

/// Numbers of spans and of cache hits. `calls` includes lost and unfinished spans.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Calls {
    pub calls: u64,
    pub hits: u64,
    pub lost: u64,
    pub unfinished: u64,
}

impl AddAssign for Calls {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.hits = self.hits.saturating_add(other.hits);
        self.lost += other.lost;
        self.unfinished += other.unfinished;
    }
}

impl Calls {
    /// Touches its memory only for a span that is unusual.
    #[inline]
    fn note_flaw(&mut self, end: &Record<'_>) {
        if end.kind() == RecordKind::Unfinished {
            self.unfinished += 1;
        } else if end
            .total_amounts()
            .iter()
            .any(|amount| amount.value().is_none())
        {
            self.lost += 1;
        }
    }
}

pub struct Row {
    pub name: Name,
    /// Always an earlier row.
    pub parent: Option<usize>,
}

/// Which of its figures ranks a row and gives its share. No row has more of it than its parent.
#[derive(Clone, Copy, PartialEq)]
pub enum Weight {
    Own,
    Total,
}

impl Weight {
    pub fn of(self, figures: Figures) -> u64 {
        match self {
            Self::Own => figures.own.counted,
            Self::Total => figures.total.counted,
        }
    }
}

/// A row's place in the printed order.
pub struct Line {
    pub row: usize,
    pub depth: usize,
    /// An index into the lines.
    pub parent: Option<usize>,
}

pub struct Rows {
    pub weight: Weight,
    rows: Vec<Row>,
    /// The calls that `add_span` has seen. They stand apart, so that it touches little memory.
    spans: Vec<u64>,
    calls: Vec<Calls>,
    events: usize,
    /// For each row, one for each event.
    figures: Vec<Figures>,
    /// Likewise, but only as far as the last row that has a blocked span.
    blocked: Vec<Figure>,
}

impl Rows {
    pub fn new(events: usize, weight: Weight) -> Self {
        Self {
            weight,
            rows: Vec::new(),
            spans: Vec::new(),
            calls: Vec::new(),
            events,
            figures: Vec::new(),
            blocked: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn push(&mut self, parent: Option<usize>, name: Name) -> usize {
        self.rows.push(Row { name, parent });
        self.spans.push(0);
        self.calls.push(Calls::default());
        self.figures
            .resize(self.rows.len() * self.events, Figures::default());
        self.rows.len() - 1
    }

    pub fn row(&self, row: usize) -> &Row {
        &self.rows[row]
    }

    pub fn figures(&self, row: usize) -> &[Figures] {
        &self.figures[row * self.events..][..self.events]
    }

    fn figures_mut(&mut self, row: usize) -> &mut [Figures] {
        &mut self.figures[row * self.events..][..self.events]
    }

    pub fn calls(&self, row: usize) -> Calls {
        let calls = self.calls[row].calls + self.spans[row];
        Calls {
            calls,
            ..self.calls[row]
        }
    }

    pub fn has_blocked(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// The part of a row's self figure that was spent waiting for another thread.
    pub fn blocked(&self, row: usize, event: usize) -> Figure {
        (self.blocked.get(row * self.events + event).copied()).unwrap_or_default()
    }

    #[cold]
    fn add_blocked(&mut self, row: usize, amounts: &[impl Copy + Into<Figure>]) {
        let length = self.blocked.len().max((row + 1) * self.events);
        self.blocked.resize(length, Figure::default());
        for (sum, amount) in self.blocked[row * self.events..].iter_mut().zip(amounts) {
            *sum += (*amount).into();
        }
    }

    pub fn add_hits(&mut self, row: usize, record: &Record<'_>) {
        self.calls[row].hits = self.calls[row].hits.saturating_add(record.hits());
    }

    /// Adds all the figures of a row of `other`.
    pub fn add_row(&mut self, row: usize, other: &Self, other_row: usize) {
        self.add_self_of(row, other, other_row);
        self.add_totals(row, other.figures(other_row).iter().map(|it| it.total));
    }

    /// Adds all but the totals of a row of `other`.
    pub fn add_self_of(&mut self, row: usize, other: &Self, other_row: usize) {
        self.calls[row] += other.calls(other_row);
        for (sum, figures) in self
            .figures_mut(row)
            .iter_mut()
            .zip(other.figures(other_row))
        {
            sum.own += figures.own;
        }
        if let Some(blocked) = other.blocked.chunks(other.events).nth(other_row) {
            self.add_blocked(row, blocked);
        }
    }

    #[inline]
    pub fn add_to_label(&mut self, row: usize, end: &Record<'_>) {
        self.add_span(row, end);
        self.add_totals(row, end.label_total_amounts().iter().copied());
    }

    /// For a row whose total is its self amount, with that of any rows that are carried up to it.
    pub fn add_as_self(&mut self, row: usize, end: &Record<'_>) {
        self.add_span(row, end);
        self.add_totals(row, end.self_amounts().iter().copied());
    }

    /// Adds a span's call and its self amounts.
    #[inline(always)]
    pub fn add_span(&mut self, row: usize, end: &Record<'_>) {
        self.spans[row] += u64::from(end.activity() == Activity::Running);
        self.calls[row].note_flaw(end);
        if end.activity() == Activity::Waiting {
            self.add_blocked(row, end.self_amounts());
        }
        for (figures, amount) in self.figures_mut(row).iter_mut().zip(end.self_amounts()) {
            figures.own += (*amount).into();
        }
    }

    #[inline(always)]
    pub fn add_totals(&mut self, row: usize, totals: impl IntoIterator<Item = impl Into<Figure>>) {
        for (figures, total) in self.figures_mut(row).iter_mut().zip(totals) {
            figures.total += total.into();
        }
    }

    /// Adds each row's totals to all its ancestors'.
    pub fn carry_totals_up(&mut self) {
        for (index, row) in self.rows.iter().enumerate().rev() {
            let Some(parent) = row.parent else { continue };
            for event in 0..self.events {
                let total = self.figures[index * self.events + event].total;
                self.figures[parent * self.events + event].total += total;
            }
        }
    }

    /// The `limit` heaviest rows, each followed by its children from the heaviest down.
    pub fn lines(&self, event: usize, limit: usize) -> Vec<Line> {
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
            rows.map(move |row| Line {
                row,
                depth: depths[row],
                parent,
            })
        };
        let mut pending: Vec<Line> = lines_under(None, None).collect();
        let mut lines = Vec::with_capacity(chosen.len());
        while let Some(line) = pending.pop() {
            pending.extend(lines_under(Some(line.row), Some(lines.len())));
            lines.push(line);
        }
        lines
    }
}
