//! One pass over a profile's records, adding each span to the rows that it belongs to.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use ahash::{HashMap, HashSet};
use pmcount::profile::{ArgumentValue, Profile, Record, RecordKind};

use super::rows::{Calls, Figure, Figures, Name, Rows, Weight};

#[derive(Clone, Copy, PartialEq)]
pub struct View {
    pub detail: Detail,
    pub by_thread: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Labels,
    Arguments,
    Tree,
}

pub struct Report {
    /// A row for each label, over all threads.
    pub labels: Rows,
    /// The view's rows, unless those are just the labels.
    pub breakdown: Option<Rows>,
    pub calls: Calls,
    /// For each event, all that was counted inside spans.
    pub whole: Vec<Figure>,
}

impl Report {
    pub fn gather(profile: &mut Profile, view: View) -> pmcount::Result<Self> {
        let events = profile.events().len();
        let mut labels = Labels {
            rows: Rows::new(events, Weight::Own),
            by_index: Vec::new(),
        };
        let mut breakdown =
            (view.by_thread || view.detail != Detail::Labels).then(|| Breakdown::new(events, view));
        let mut calls = Calls::default();
        while let Some(record) = profile.next_record()? {
            let label = labels.row_of(&record);
            if record.kind() != RecordKind::Begin {
                calls.count(&record);
                add_to_label(&mut labels.rows, label, &record);
            }
            if let Some(breakdown) = &mut breakdown {
                breakdown.add(&record, &labels.rows.row(label).name);
            }
        }
        let mut whole = vec![Figure::default(); events];
        for row in 0..labels.rows.len() {
            for (sum, figures) in whole.iter_mut().zip(labels.rows.figures(row)) {
                *sum += figures.own;
            }
        }
        Ok(Self {
            labels: labels.rows,
            breakdown: breakdown.map(Breakdown::finish),
            calls,
            whole,
        })
    }

    /// From 0 to 1, or `None` if the event never counted.
    pub fn share(&self, weight: Weight, figures: Figures, event: usize) -> Option<f64> {
        let whole = self.whole[event].counted;
        (whole != 0).then(|| weight.of(figures) as f64 / whole as f64)
    }
}

fn add_to_label(rows: &mut Rows, row: usize, end: &Record<'_>) {
    rows.add_span(row, end);
    rows.add_totals(row, end.label_total_amounts().iter().copied());
}

/// For a row whose total is its self amount, with that of any rows that are carried up to it.
fn add_as_self(rows: &mut Rows, row: usize, end: &Record<'_>) {
    rows.add_span(row, end);
    rows.add_totals(row, end.self_amounts().iter().copied());
}

struct Labels {
    rows: Rows,
    by_index: Vec<Option<u32>>,
}

impl Labels {
    fn row_of(&mut self, record: &Record<'_>) -> usize {
        if record.label_index() >= self.by_index.len() {
            self.by_index.resize(record.label_index() + 1, None);
        }
        let new_row = || self.rows.push(None, Name::Label(record.label().into())) as u32;
        *self.by_index[record.label_index()].get_or_insert_with(new_row) as usize
    }
}

/// A [`Name`] that is quick to hash, however long its text.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Thread(usize),
    Label(usize),
    Number(u64),
    Text(*const u8),
}

struct Breakdown {
    view: View,
    rows: Rows,
    by_parent: HashMap<(Option<usize>, Key), usize>,
    /// The row of each open span, by thread and span id.
    open: HashMap<(usize, u64), usize>,
    argument_texts: HashSet<Rc<str>>,
    argument_totals: Coverage,
}

impl Breakdown {
    fn new(events: usize, view: View) -> Self {
        let weight = if view.detail == Detail::Tree {
            Weight::Total
        } else {
            Weight::Own
        };
        Self {
            view,
            rows: Rows::new(events, weight),
            by_parent: HashMap::default(),
            open: HashMap::default(),
            argument_texts: HashSet::default(),
            argument_totals: Coverage::default(),
        }
    }

    fn add(&mut self, record: &Record<'_>, label: &Name) {
        if self.view.detail == Detail::Arguments {
            self.argument_totals.advance(record);
        }
        let span = (record.thread(), record.span_id());
        if record.kind() == RecordKind::Begin {
            let row = self.begin(record, label);
            self.open.insert(span, row);
        } else if let Some(row) = self.open.remove(&span) {
            self.end(record, row);
        }
    }

    /// Returns the innermost of the span's rows.
    fn begin(&mut self, record: &Record<'_>, label: &Name) -> usize {
        let thread = record.thread();
        let caller = record
            .parent_id()
            .filter(|_| self.view.detail == Detail::Tree);
        let parent = caller
            .and_then(|id| self.open.get(&(thread, id)).copied())
            .or_else(|| {
                self.view
                    .by_thread
                    .then(|| self.child(None, Key::Thread(thread), &Name::Thread(thread)))
            });
        let row = self.child(parent, Key::Label(record.label_index()), label);
        let Some(argument) = record
            .argument()
            .filter(|_| self.view.detail == Detail::Arguments)
        else {
            return row;
        };
        let (key, name) = match argument {
            ArgumentValue::Number(number) => (Key::Number(number), Name::NumberArgument(number)),
            ArgumentValue::Text(text) => self.text_argument(text),
            other => self.text_argument(&other.to_string()),
        };
        let row = self.child(Some(row), key, &name);
        self.argument_totals.open(thread, row);
        row
    }

    fn end(&mut self, record: &Record<'_>, innermost: usize) {
        if self.view.detail == Detail::Tree {
            add_as_self(&mut self.rows, innermost, record);
            if self.view.by_thread {
                let thread = self.child(
                    None,
                    Key::Thread(record.thread()),
                    &Name::Thread(record.thread()),
                );
                self.rows.add_span(thread, record);
            }
            return;
        }
        let mut next = Some(innermost);
        while let Some(row) = next {
            match self.rows.row(row).name {
                Name::Thread(_) => add_as_self(&mut self.rows, row, record),
                Name::Label(_) => add_to_label(&mut self.rows, row, record),
                Name::NumberArgument(_) | Name::TextArgument(_) => {
                    self.rows.add_span(row, record);
                    self.rows
                        .add_totals(row, self.argument_totals.close(record.thread(), row));
                }
            }
            next = self.rows.row(row).parent;
        }
    }

    fn child(&mut self, parent: Option<usize>, key: Key, name: &Name) -> usize {
        *self
            .by_parent
            .entry((parent, key))
            .or_insert_with(|| self.rows.push(parent, name.clone()))
    }

    fn text_argument(&mut self, text: &str) -> (Key, Name) {
        let shared = self.argument_texts.get(text).cloned().unwrap_or_else(|| {
            let shared = Rc::from(text);
            self.argument_texts.insert(Rc::clone(&shared));
            shared
        });
        (Key::Text(shared.as_ptr()), Name::TextArgument(shared))
    }

    fn finish(mut self) -> Rows {
        if self.view.detail == Detail::Tree {
            self.rows.carry_totals_up();
        }
        self.rows
    }
}

/// What a thread counts while at least one of a row's spans is open, so that recursion counts once.
#[derive(Default)]
struct Coverage {
    /// For each thread, one for each event.
    clocks: Vec<Vec<Clock>>,
    /// By thread and row: the number of open spans, and the clocks from when there was none.
    stretches: HashMap<(usize, usize), (usize, Vec<Clock>)>,
}

/// A running total, and the number of intervals that are missing from it.
#[derive(Clone, Copy, Default)]
struct Clock {
    counted: u64,
    gaps: u64,
}

impl Coverage {
    fn advance(&mut self, record: &Record<'_>) {
        if record.thread() >= self.clocks.len() {
            self.clocks.resize(
                record.thread() + 1,
                vec![Clock::default(); record.interval().len()],
            );
        }
        for (clock, count) in self.clocks[record.thread()]
            .iter_mut()
            .zip(record.interval())
        {
            match count.and_then(|count| clock.counted.checked_add(count)) {
                Some(counted) => clock.counted = counted,
                None => clock.gaps += 1,
            }
        }
    }

    fn open(&mut self, thread: usize, row: usize) {
        let stretch = self.stretches.entry((thread, row));
        stretch
            .or_insert_with(|| (0, self.clocks[thread].clone()))
            .0 += 1;
    }

    /// Gives nothing while another of the row's spans is open.
    fn close(&mut self, thread: usize, row: usize) -> impl Iterator<Item = Figure> {
        let mut starts = Vec::new();
        if let Entry::Occupied(mut stretch) = self.stretches.entry((thread, row)) {
            stretch.get_mut().0 -= 1;
            if stretch.get().0 == 0 {
                starts = stretch.remove().1;
            }
        }
        self.clocks[thread]
            .iter()
            .zip(starts)
            .map(|(now, start)| Figure {
                counted: now.counted - start.counted,
                is_lower_bound: now.gaps != start.gaps,
            })
    }
}
