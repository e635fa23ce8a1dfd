//! Records added up in rows. Every summary, report and comparison of a profile is made of these, and
//! they differ only in which row they choose for a record.

use std::ops::AddAssign;

use super::amount::Amount;
use super::profile::{Record, RecordKind};
use super::timeline::Activity;

/// Numbers of spans and of cache hits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Calls {
    /// Lost and unfinished spans are among these.
    pub calls: u64,
    /// Results that came from a cache.
    pub hits: u64,
    /// Spans during which a counter stopped.
    pub lost: u64,
    /// Spans that never ended.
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

/// A row's amounts of one event.
#[derive(Clone, Copy, Default)]
pub struct RowAmounts {
    /// The amount without the spans inside.
    pub own: Amount,
    /// The amount with the spans inside.
    pub total: Amount,
}

/// Rows of calls and amounts, numbered from 0.
#[derive(Default)]
pub struct Sums {
    events: usize,
    /// The calls that `add_span` has seen. They stand apart, so that it touches little memory.
    spans: Vec<u64>,
    calls: Vec<Calls>,
    /// The figures of each event, row after row.
    figures: Vec<RowAmounts>,
    /// The blocked amounts in the same order, as far as the last row that has a blocked span.
    blocked: Vec<Amount>,
}

impl Sums {
    /// No rows yet, for a profile with this many events.
    pub fn new(events: usize) -> Self {
        Self {
            events,
            ..Self::default()
        }
    }

    /// How many rows there are.
    #[inline]
    pub fn row_count(&self) -> usize {
        self.calls.len()
    }

    /// Appends a row of zeros, and returns its number.
    pub fn push(&mut self) -> usize {
        self.spans.push(0);
        self.calls.push(Calls::default());
        (self.figures).resize(self.row_count() * self.events, RowAmounts::default());
        self.row_count() - 1
    }

    /// The row's amounts, for each event.
    #[inline]
    pub fn figures(&self, row: usize) -> &[RowAmounts] {
        &self.figures[row * self.events..][..self.events]
    }

    #[inline]
    fn figures_mut(&mut self, row: usize) -> &mut [RowAmounts] {
        &mut self.figures[row * self.events..][..self.events]
    }

    /// The row's numbers of spans and hits.
    pub fn calls(&self, row: usize) -> Calls {
        let mut calls = self.calls[row];
        calls.calls += self.spans[row];
        calls
    }

    /// Whether any row has a span that waited for another thread.
    pub fn has_blocked(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// The part of a row's self amount that was spent waiting for another thread.
    pub fn blocked(&self, row: usize, event: usize) -> Amount {
        (self.blocked.get(row * self.events + event).copied()).unwrap_or_default()
    }

    /// Adds a record of any kind to the row of its label.
    #[inline]
    pub fn add(&mut self, row: usize, record: &Record<'_>) {
        match record.kind() {
            RecordKind::Begin => {}
            RecordKind::Hit | RecordKind::HitCount => {
                self.calls[row].hits = self.calls[row].hits.saturating_add(record.hits());
            }
            RecordKind::End | RecordKind::Unfinished => {
                self.add_span(row, record);
                self.add_totals(row, record.label_total_amounts().iter().copied());
            }
        }
    }

    /// Adds a span's call and its self amounts.
    #[inline(always)]
    pub fn add_span(&mut self, row: usize, end: &Record<'_>) {
        self.spans[row] += u64::from(end.activity() == Activity::Running);
        if end.kind() == RecordKind::Unfinished {
            self.calls[row].unfinished += 1;
        } else if end.total_amounts().iter().any(|amount| amount.is_partial) {
            self.calls[row].lost += 1;
        }
        if end.activity() == Activity::Waiting {
            self.add_blocked(row, end.self_amounts());
        }
        for (figures, amount) in self.figures_mut(row).iter_mut().zip(end.self_amounts()) {
            figures.own += *amount;
        }
    }

    /// Adds an amount for each event to the row's totals.
    #[inline(always)]
    pub fn add_totals(&mut self, row: usize, totals: impl IntoIterator<Item = Amount>) {
        for (figures, total) in self.figures_mut(row).iter_mut().zip(totals) {
            figures.total += total;
        }
    }

    /// Adds the totals of `child` to those of `parent`.
    pub fn carry_totals(&mut self, child: usize, parent: usize) {
        for event in 0..self.events {
            let total = self.figures(child)[event].total;
            self.figures_mut(parent)[event].total += total;
        }
    }

    /// Adds a row of `other`.
    pub fn add_row(&mut self, row: usize, other: &Self, other_row: usize) {
        self.add_self_of(row, other, other_row);
        self.add_totals(row, other.figures(other_row).iter().map(|it| it.total));
    }

    /// Adds all but the totals of a row of `other`.
    pub fn add_self_of(&mut self, row: usize, other: &Self, other_row: usize) {
        self.calls[row] += other.calls(other_row);
        let theirs = other.figures(other_row);
        for (sum, figures) in self.figures_mut(row).iter_mut().zip(theirs) {
            sum.own += figures.own;
        }
        if let Some(blocked) = other.blocked.chunks(other.events).nth(other_row) {
            self.add_blocked(row, blocked);
        }
    }

    #[cold]
    fn add_blocked(&mut self, row: usize, amounts: &[Amount]) {
        let length = self.blocked.len().max((row + 1) * self.events);
        self.blocked.resize(length, Amount::default());
        for (sum, amount) in self.blocked[row * self.events..].iter_mut().zip(amounts) {
            *sum += *amount;
        }
    }
}

/// The row of each label of one profile. Most labels may be arguments, which get none.
#[derive(Default)]
pub struct LabelRows(Vec<Option<u32>>);

impl LabelRows {
    /// The row of the record's label. `choose` gives it the first time.
    #[inline]
    pub fn of(&mut self, record: &Record<'_>, choose: impl FnOnce() -> usize) -> usize {
        if record.label_index() >= self.0.len() {
            self.0.resize(record.label_index() + 1, None);
        }
        *self.0[record.label_index()].get_or_insert_with(|| choose() as u32) as usize
    }
}
