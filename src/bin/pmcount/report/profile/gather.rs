//! One pass over a profile's records, adding each span to the rows that it belongs to.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use ahash::HashMap;
use pmcount::profile::{ArgumentValue, Profile, Record, RecordKind};

use super::coverage::Coverage;
use super::rows::{Calls, Figure, Figures, Name, Rows, Weight};
use crate::shared::nesting::Nesting;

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
    /// The spans that ended before a later one, in a view where that shows.
    pub out_of_order: u64,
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
            out_of_order: (breakdown.iter().flat_map(|breakdown| &breakdown.callers))
                .map(|callers| callers.out_of_order)
                .sum(),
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
#[derive(Clone, Copy)]
enum Key {
    Thread(usize),
    Label(usize),
    Number(u64),
    Text(*const u8),
}

/// A key and its parent row in two words, which are hashed in one step and keep the table small.
#[derive(PartialEq, Eq)]
struct Place(u64, u64);

impl Place {
    fn new(parent: Option<usize>, key: Key) -> Self {
        let (kind, value) = match key {
            Key::Thread(thread) => (0, thread as u64),
            Key::Label(label) => (1, label as u64),
            Key::Number(number) => (2, number),
            Key::Text(text) => (3, text.addr() as u64),
        };
        Self(parent.map_or(0, |row| row as u64 + 1) << 2 | kind, value)
    }
}

impl Hash for Place {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(u128::from(self.0) << 64 | u128::from(self.1));
    }
}

/// The rows that an open span belongs to, as far as the view has them.
#[derive(Clone, Copy)]
struct SpanRows {
    thread: Option<usize>,
    label: usize,
    argument: Option<usize>,
}

/// A span in the tree, and the row that its children go under.
struct Caller {
    label: Key,
    name: Name,
    row: usize,
}

struct Breakdown {
    view: View,
    rows: Rows,
    by_parent: HashMap<Place, usize>,
    /// By thread and span id.
    open: HashMap<(usize, u64), SpanRows>,
    /// For each thread, if the view is the tree.
    callers: Vec<Nesting<Caller>>,
    /// By the address of the profile's copy, so that a long text is not hashed for each span.
    argument_texts: HashMap<*const u8, Rc<str>>,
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
            callers: Vec::new(),
            argument_texts: HashMap::default(),
            argument_totals: Coverage::default(),
        }
    }

    fn add(&mut self, record: &Record<'_>, label: &Name) {
        if self.view.detail == Detail::Arguments {
            self.argument_totals.advance(record);
        }
        let span = (record.thread(), record.span_id());
        if record.kind() == RecordKind::Begin {
            let rows = self.begin(record, label);
            self.open.insert(span, rows);
        } else if let Some(rows) = self.open.remove(&span) {
            self.end(record, rows);
        }
    }

    fn begin(&mut self, record: &Record<'_>, label: &Name) -> SpanRows {
        let thread = record.thread();
        let thread_row = (self.view.by_thread)
            .then(|| self.child(None, Key::Thread(thread), &Name::Thread(thread)));
        let label = match self.view.detail {
            Detail::Tree => self.begin_in_tree(record, thread_row, label),
            _ => self.child(thread_row, Key::Label(record.label_index()), label),
        };
        let argument = record
            .argument()
            .filter(|_| self.view.detail == Detail::Arguments)
            .map(|argument| self.begin_argument(thread, label, argument));
        SpanRows {
            thread: thread_row,
            label,
            argument,
        }
    }

    /// Gives the span's row.
    fn begin_in_tree(&mut self, record: &Record<'_>, root: Option<usize>, name: &Name) -> usize {
        let thread = record.thread();
        if thread >= self.callers.len() {
            self.callers.resize_with(thread + 1, Nesting::default);
        }
        let stale = self.callers[thread].take_stale();
        let mut push = |id, label, name: &Name| {
            let parent = self.callers[thread].top().map(|caller| caller.row);
            let row = self.child(parent.or(root), label, name);
            self.callers[thread].push(
                id,
                Caller {
                    label,
                    row,
                    name: name.clone(),
                },
            );
            row
        };
        for frame in stale.iter().filter(|frame| !frame.has_ended) {
            push(frame.id, frame.span.label, &frame.span.name);
        }
        push(record.span_id(), Key::Label(record.label_index()), name)
    }

    fn begin_argument(
        &mut self,
        thread: usize,
        label: usize,
        argument: ArgumentValue<'_>,
    ) -> usize {
        let (key, name) = match argument {
            ArgumentValue::Number(number) => (Key::Number(number), Name::NumberArgument(number)),
            ArgumentValue::Text(text) => self.text_argument(text),
            _ => self.text_argument("(unknown argument)"),
        };
        let row = self.child(Some(label), key, &name);
        self.argument_totals.open(thread, row);
        row
    }

    fn end(&mut self, record: &Record<'_>, rows: SpanRows) {
        if let Some(row) = rows.argument {
            self.rows.add_span(row, record);
            self.rows
                .add_totals(row, self.argument_totals.close(record.thread(), row));
        }
        if self.view.detail == Detail::Tree {
            let callers = &mut self.callers[record.thread()];
            callers.end(record.span_id());
            while callers.pop_ended().is_some() {}
            add_as_self(&mut self.rows, rows.label, record);
            if let Some(row) = rows.thread {
                self.rows.add_span(row, record);
            }
        } else {
            add_to_label(&mut self.rows, rows.label, record);
            if let Some(row) = rows.thread {
                add_as_self(&mut self.rows, row, record);
            }
        }
    }

    fn child(&mut self, parent: Option<usize>, key: Key, name: &Name) -> usize {
        *self
            .by_parent
            .entry(Place::new(parent, key))
            .or_insert_with(|| self.rows.push(parent, name.clone()))
    }

    fn text_argument(&mut self, text: &str) -> (Key, Name) {
        let shared = self.argument_texts.entry(text.as_ptr());
        let shared = Rc::clone(shared.or_insert_with(|| text.into()));
        (Key::Text(shared.as_ptr()), Name::TextArgument(shared))
    }

    fn finish(mut self) -> Rows {
        if self.view.detail == Detail::Tree {
            self.rows.carry_totals_up();
        }
        self.rows
    }
}
