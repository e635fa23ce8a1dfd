//! One thread's open spans, and what has been counted in them.
//!
//! Each interval belongs to the open span that began last. So spans may end in any order, and the
//! self amounts still add up to what the thread counted inside spans.

use std::collections::HashMap;
use std::hash::BuildHasherDefault;

use super::amount::{Amount, RunningTotal};
use super::timeline::{Activity, SpanName};
use crate::profile::format::SPAN_ID_PERIOD;
use crate::profile::hasher::IndexHasher;

#[derive(Clone, Copy)]
pub(crate) struct OpenSpan {
    pub id: u64,
    pub name: SpanName,
    pub activity: Activity,
    pub parent: Option<u64>,
    pub depth: usize,
    /// False if the span has ended while a later one is still open. Removing it from the stack at
    /// once could take quadratic time.
    pub is_open: bool,
}

#[derive(Clone, Copy)]
struct SpanCount {
    start: RunningTotal,
    own: Amount,
}

/// How many spans of one label are open, and the totals when the outermost of them began.
#[derive(Default)]
struct Recursion {
    depth: usize,
    start: Vec<RunningTotal>,
}

/// The amounts of a span that has just ended, for each event.
#[derive(Default)]
pub(crate) struct SpanAmounts {
    pub own: Vec<Amount>,
    pub total: Vec<Amount>,
    pub label_total: Vec<Amount>,
}

#[derive(Default)]
pub(crate) struct SpanStack {
    pub totals: Vec<RunningTotal>,
    /// The intervals of the records that were passed over since the last one given, or empty.
    passed: Vec<Option<u64>>,
    /// The stack of spans, whose top one is always open.
    pub spans: Vec<OpenSpan>,
    open_spans: usize,
    /// Each span has one item for each event, in the order of `spans`.
    span_counts: Vec<SpanCount>,
    recursions: HashMap<u32, Recursion, BuildHasherDefault<IndexHasher>>,
}

impl SpanStack {
    pub fn innermost(&self) -> Option<u64> {
        self.spans.last().map(|span| span.id)
    }

    #[inline]
    pub fn advance(&mut self, interval: &[Option<u64>]) {
        self.totals.resize(interval.len(), RunningTotal::default());
        let innermost = self.span_counts.len().saturating_sub(interval.len());
        let mut span_counts = self.span_counts[innermost..].iter_mut();
        for (total, count) in self.totals.iter_mut().zip(interval) {
            let before = *total;
            total.add(*count);
            if let Some(span_count) = span_counts.next() {
                span_count.own += total.since(before);
            }
        }
    }

    /// Keeps the interval of a record that is not given, for the next one that is.
    pub fn pass_over(&mut self, interval: &[Option<u64>]) {
        self.passed.resize(interval.len(), Some(0));
        add_intervals(&mut self.passed, interval);
    }

    #[inline]
    pub fn add_passed_to(&mut self, interval: &mut [Option<u64>]) {
        if !self.passed.is_empty() {
            add_intervals(interval, &self.passed);
            self.passed.clear();
        }
    }

    /// A span as it would be if it began here, which also describes a hit.
    #[inline]
    pub fn here(&self, name: SpanName) -> OpenSpan {
        OpenSpan {
            id: 0,
            name,
            activity: Activity::Running,
            parent: self.innermost(),
            depth: self.open_spans,
            is_open: true,
        }
    }

    #[inline]
    pub fn begin(&mut self, span: OpenSpan) {
        self.spans.push(span);
        self.open_spans += 1;
        self.span_counts
            .extend(self.totals.iter().map(|total| SpanCount {
                start: *total,
                own: Amount::default(),
            }));
        let recursion = self.recursions.entry(span.name.label).or_default();
        if recursion.depth == 0 {
            recursion.start.clone_from(&self.totals);
        }
        recursion.depth += 1;
    }

    /// Ends a span, or with no id the innermost. `None` if no such span is open.
    #[inline]
    pub fn end(&mut self, id: Option<u64>, ended: &mut SpanAmounts) -> Option<OpenSpan> {
        let at = self.find(id.or(self.innermost())?)?;
        let (span, events) = (self.spans[at], self.totals.len());
        let recursion = self.recursions.get_mut(&span.name.label)?;
        recursion.depth -= 1;
        for amounts in [&mut ended.own, &mut ended.total, &mut ended.label_total] {
            amounts.resize(events, Amount::default());
        }
        for (event, (span_count, total)) in self.span_counts[at * events..]
            .iter()
            .zip(&self.totals)
            .enumerate()
        {
            ended.own[event] = span_count.own;
            ended.total[event] = total.since(span_count.start);
            ended.label_total[event] = if recursion.depth == 0 {
                total.since(recursion.start[event])
            } else {
                Amount::default()
            };
        }
        self.spans[at].is_open = false;
        self.open_spans -= 1;
        self.forget_ended();
        Some(span)
    }

    #[inline]
    fn find(&self, id: u64) -> Option<usize> {
        if self.innermost() == Some(id) {
            return Some(self.spans.len() - 1);
        }
        let mut candidates = std::iter::successors(Some(id), |id| id.checked_sub(SPAN_ID_PERIOD));
        candidates.find_map(|id| {
            self.spans
                .binary_search_by_key(&id, |span| span.id)
                .ok()
                .filter(|at| self.spans[*at].is_open)
        })
    }

    #[inline]
    fn forget_ended(&mut self) {
        while self.spans.pop_if(|span| !span.is_open).is_some() {}
        let events = self.totals.len();
        self.span_counts.truncate(self.spans.len() * events);
        if self.spans.len() > 2 * self.open_spans {
            let mut is_open = self
                .spans
                .iter()
                .flat_map(|span| std::iter::repeat_n(span.is_open, events));
            self.span_counts.retain(|_| is_open.next() == Some(true));
            self.spans.retain(|span| span.is_open);
        }
    }
}

fn add_intervals(sums: &mut [Option<u64>], interval: &[Option<u64>]) {
    for (sum, count) in sums.iter_mut().zip(interval) {
        *sum = sum
            .zip(*count)
            .and_then(|(sum, count)| sum.checked_add(count));
    }
}
