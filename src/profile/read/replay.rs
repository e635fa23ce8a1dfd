//! One thread's open spans, and what has been counted in them.
//!
//! Each interval belongs to the open span that began last. So spans may end in any order, and the
//! self amounts still add up to what the thread counted inside spans.

use std::collections::HashMap;
use std::hash::BuildHasherDefault;

use super::amount::Amount;
use super::timeline::{Activity, RawArgument};
use crate::profile::hasher::IndexHasher;

/// A thread's running total of one event, and the number of intervals that are missing from it.
#[derive(Clone, Copy, Default)]
struct Clock {
    counted: u64,
    gaps: u64,
}

impl Clock {
    fn since(self, start: Self) -> Amount {
        Amount {
            counted: self.counted - start.counted,
            is_partial: self.gaps != start.gaps,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct OpenSpan {
    pub id: u64,
    pub label: u32,
    pub argument: Option<RawArgument>,
    pub activity: Activity,
    pub parent: Option<u64>,
    pub depth: usize,
    /// Cleared if it ends before a later one. Removing it there and then could take quadratic time.
    is_open: bool,
}

#[derive(Clone, Copy)]
struct Lane {
    start: Clock,
    own: Amount,
}

/// The spans of one label that are open, and the clocks from when there was none.
#[derive(Default)]
struct Recursion {
    depth: usize,
    start: Vec<Clock>,
}

/// The amounts of a span that has just ended, for each event.
#[derive(Default)]
pub(super) struct Outcome {
    pub own: Vec<Amount>,
    pub total: Vec<Amount>,
    pub label_total: Vec<Amount>,
}

#[derive(Default)]
pub(super) struct Replay {
    clocks: Vec<Clock>,
    /// The last one is always open.
    spans: Vec<OpenSpan>,
    open_spans: usize,
    /// For each span, one for each event.
    lanes: Vec<Lane>,
    recursions: HashMap<u32, Recursion, BuildHasherDefault<IndexHasher>>,
}

impl Replay {
    pub fn innermost(&self) -> Option<u64> {
        self.spans.last().map(|span| span.id)
    }

    #[inline]
    pub fn advance(&mut self, interval: &[Option<u64>]) {
        self.clocks.resize(interval.len(), Clock::default());
        let innermost = self.lanes.len().saturating_sub(interval.len());
        let mut lanes = self.lanes[innermost..].iter_mut();
        for (clock, count) in self.clocks.iter_mut().zip(interval) {
            let before = *clock;
            match count.and_then(|count| clock.counted.checked_add(count)) {
                Some(counted) => clock.counted = counted,
                None => clock.gaps += 1,
            }
            if let Some(lane) = lanes.next() {
                lane.own += clock.since(before);
            }
        }
    }

    #[inline]
    pub fn begin(
        &mut self,
        id: u64,
        label: u32,
        argument: Option<RawArgument>,
        activity: Activity,
    ) -> OpenSpan {
        let span = OpenSpan {
            id,
            label,
            argument,
            activity,
            parent: self.innermost(),
            depth: self.open_spans,
            is_open: true,
        };
        self.spans.push(span);
        self.open_spans += 1;
        self.lanes.extend(self.clocks.iter().map(|clock| Lane {
            start: *clock,
            own: Amount::default(),
        }));
        let recursion = self.recursions.entry(label).or_default();
        if recursion.depth == 0 {
            recursion.start.clone_from(&self.clocks);
        }
        recursion.depth += 1;
        span
    }

    /// `None` if no such span is open.
    #[inline]
    pub fn end(&mut self, id: u64, id_period: u64, outcome: &mut Outcome) -> Option<OpenSpan> {
        let at = self.find(id, id_period)?;
        let (span, events) = (self.spans[at], self.clocks.len());
        let recursion = self.recursions.get_mut(&span.label)?;
        recursion.depth -= 1;
        for amounts in [
            &mut outcome.own,
            &mut outcome.total,
            &mut outcome.label_total,
        ] {
            amounts.resize(events, Amount::default());
        }
        for (event, (lane, clock)) in self.lanes[at * events..]
            .iter()
            .zip(&self.clocks)
            .enumerate()
        {
            outcome.own[event] = lane.own;
            outcome.total[event] = clock.since(lane.start);
            outcome.label_total[event] = if recursion.depth == 0 {
                clock.since(recursion.start[event])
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
    fn find(&self, id: u64, id_period: u64) -> Option<usize> {
        if self.innermost() == Some(id) {
            return Some(self.spans.len() - 1);
        }
        let mut candidates = std::iter::successors(Some(id), |id| id.checked_sub(id_period.max(1)));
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
        let events = self.clocks.len();
        self.lanes.truncate(self.spans.len() * events);
        if self.spans.len() > 2 * self.open_spans {
            let mut is_open = self
                .spans
                .iter()
                .flat_map(|span| std::iter::repeat_n(span.is_open, events));
            self.lanes.retain(|_| is_open.next() == Some(true));
            self.spans.retain(|span| span.is_open);
        }
    }
}
