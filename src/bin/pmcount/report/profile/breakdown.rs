//! The rows of a view: threads, arguments or the call tree.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use ahash::HashMap;
use pmcount::__program::{ancestors, running_totals};
use pmcount::profile::{ArgumentValue, Record, RecordKind};

use super::coverage::OpenStretches;
use super::numbered::NumberedRows;
use super::rows::{RankedBy, RowName, Rows};
use crate::shared::nesting::Nesting;

#[derive(Clone, Copy, PartialEq)]
pub struct ProfileView {
    pub detail: RowDetail,
    pub by_thread: bool,
    pub by_file: bool,
}

impl ProfileView {
    /// The call tree of all threads.
    pub const TREE: Self = Self {
        detail: RowDetail::Tree,
        by_thread: false,
        by_file: false,
    };
}

#[derive(Clone, Copy, PartialEq)]
pub enum RowDetail {
    Labels,
    Arguments,
    Tree,
}

pub struct ViewRows {
    view: ProfileView,
    forest: Forest,
    threads: Vec<ThreadRows>,
    /// By the report's row of a label, the row that its arguments go under. Without threads the two
    /// have the same figures, so these are copied at the end.
    twins: Vec<usize>,
    pub unplaced_hits: u64,
}

#[derive(Default)]
struct ThreadRows {
    row: Option<usize>,
    open: Nesting<SpanRows>,
    /// When the thread's stretch in each argument's row began.
    coverage: OpenStretches,
}

/// An open span's rows, as far as the view has them.
#[derive(Clone, Copy)]
struct SpanRows {
    label_index: usize,
    label: usize,
    argument: Option<usize>,
    /// In the tree, the row that its children go under.
    place: usize,
    /// Whether it named its parent, and so stays where it is.
    is_anchored: bool,
}

impl ViewRows {
    pub fn new(events: usize, view: ProfileView) -> Self {
        let weight = match view.detail {
            RowDetail::Tree => RankedBy::Total,
            _ => RankedBy::Own,
        };
        Self {
            view,
            forest: Forest {
                rows: Rows::new(events, weight),
                by_place: HashMap::default(),
                numbered: NumberedRows::default(),
                texts: HashMap::default(),
                anchors: HashMap::default(),
            },
            threads: Vec::new(),
            twins: Vec::new(),
            unplaced_hits: 0,
        }
    }

    /// `label` is the record's row in `labels`.
    #[inline]
    pub fn add(&mut self, record: &Record<'_>, label: usize, labels: &Rows) {
        if record.thread() >= self.threads.len() {
            self.threads
                .resize_with(record.thread() + 1, ThreadRows::default);
        }
        match record.kind() {
            RecordKind::Begin => {
                let span = self.locate(record, label, labels);
                let thread = &mut self.threads[record.thread()];
                if let Some(row) = span.argument {
                    thread.coverage.open(row, running_totals(record));
                }
                thread.open.push(record.span_id(), span);
            }
            RecordKind::Hit | RecordKind::HitCount => self.add_hits(record, label, labels),
            _ => self.end(record),
        }
    }

    fn has_twins(&self) -> bool {
        self.view.detail == RowDetail::Arguments && !self.view.by_thread
    }

    /// The rows of a span that begins here, or of a hit.
    #[inline(always)]
    fn locate(&mut self, record: &Record<'_>, label: usize, labels: &Rows) -> SpanRows {
        if self.threads[record.thread()].open.has_ended_frames() {
            self.settle(record.thread());
        }
        let (label, is_anchored) = match self.twins.get(label) {
            Some(twin) => (*twin, false),
            None if self.has_twins() => {
                let twin = self.forest.rows.push(None, labels.row(label).name.clone());
                self.twins.push(twin);
                (twin, false)
            }
            None => self.locate_label(record),
        };
        let argument = match self.view.detail {
            RowDetail::Arguments => record.argument(),
            _ => None,
        };
        SpanRows {
            label_index: record.label_index(),
            label,
            argument: argument.map(|argument| self.forest.argument(label, argument)),
            place: label,
            is_anchored,
        }
    }

    /// The label's row, and whether a named parent decided it.
    fn locate_label(&mut self, record: &Record<'_>) -> (usize, bool) {
        let (thread, forest) = (&mut self.threads[record.thread()], &mut self.forest);
        if self.view.by_thread && thread.row.is_none() {
            thread.row = Some(forest.rows.push(None, RowName::Thread(record.thread())));
        }
        let (mut parent, mut anchor) = (thread.row, None);
        if self.view.detail == RowDetail::Tree {
            anchor = forest.anchor(record, thread.row);
            parent = anchor.unwrap_or(thread.open.top().map(|top| top.place).or(parent));
        }
        let row = forest.label(parent, record.label_index(), record.label());
        (row, anchor.is_some())
    }

    /// Forgets the spans that ended out of order. In the tree, later children go on a path without them.
    #[cold]
    fn settle(&mut self, thread: usize) {
        let ThreadRows { row, open, .. } = &mut self.threads[thread];
        for frame in open.take_stale().into_iter().filter(|it| !it.has_ended) {
            let mut span = frame.span;
            if self.view.detail == RowDetail::Tree && !span.is_anchored {
                let parent = open.top().map(|top| top.place).or(*row);
                span.place =
                    (self.forest).child(parent, NameKey::Label(span.label_index), |forest| {
                        forest.rows.row(span.label).name.clone()
                    });
            }
            open.push(frame.id, span);
        }
    }

    #[inline(never)]
    fn add_hits(&mut self, record: &Record<'_>, label: usize, labels: &Rows) {
        if record.kind() == RecordKind::HitCount && !self.has_twins() {
            self.unplaced_hits = self.unplaced_hits.saturating_add(record.hits());
            return;
        }
        let span = self.locate(record, label, labels);
        let label = Some(span.label).filter(|_| !self.has_twins());
        for row in [self.threads[record.thread()].row, label, span.argument]
            .into_iter()
            .flatten()
        {
            self.forest.rows.add(row, record);
        }
    }

    #[inline(always)]
    fn end(&mut self, record: &Record<'_>) {
        let has_twins = self.has_twins();
        let (thread, rows) = (&mut self.threads[record.thread()], &mut self.forest.rows);
        let span = (thread.open.pop_in_order(record.span_id())).unwrap_or_else(|| {
            let span = *thread.open.end(record.span_id());
            while thread.open.pop_ended().is_some() {}
            span
        });
        if let Some(row) = span.argument {
            rows.add_span(row, record);
            let stretch = running_totals(record)
                .iter()
                .zip(thread.coverage.close(row));
            rows.add_totals(row, stretch.map(|(now, start)| now.since(*start)));
        }
        if has_twins {
            return;
        }
        if self.view.detail == RowDetail::Tree {
            rows.add_as_self(span.label, record);
            if let Some(row) = thread.row {
                rows.add_span(row, record);
            }
        } else {
            rows.add(span.label, record);
            if let Some(row) = thread.row {
                rows.add_as_self(row, record);
            }
        }
    }

    pub fn out_of_order(&self) -> u64 {
        let threads = self
            .threads
            .iter()
            .filter(|_| self.view.detail == RowDetail::Tree);
        threads.map(|thread| thread.open.out_of_order).sum()
    }

    pub fn finish(self, labels: &Rows) -> Rows {
        let mut rows = self.forest.rows;
        for (label, twin) in self.twins.into_iter().enumerate() {
            rows.add_row(twin, labels, label);
        }
        if self.view.detail == RowDetail::Tree {
            rows.carry_totals_up();
        }
        rows
    }
}

/// Rows that can be found by their parent and name.
struct Forest {
    rows: Rows,
    by_place: HashMap<ChildKey, usize>,
    /// A quicker way to some of the same rows.
    numbered: NumberedRows,
    /// Texts by the address of the profile's copy, so that the rows of a long text share it.
    texts: HashMap<*const u8, Rc<str>>,
    /// By root and path, the rows of the spans that others name as parents.
    anchors: HashMap<(Option<usize>, usize), usize>,
}

impl Forest {
    #[inline(always)]
    fn child(
        &mut self,
        parent: Option<usize>,
        key: NameKey,
        name: impl FnOnce(&mut Self) -> RowName,
    ) -> usize {
        let place = ChildKey::new(parent, key);
        match self.by_place.get(&place) {
            Some(row) => *row,
            None => self.new_child(parent, place, name),
        }
    }

    #[cold]
    #[inline(never)]
    fn new_child(
        &mut self,
        parent: Option<usize>,
        place: ChildKey,
        name: impl FnOnce(&mut Self) -> RowName,
    ) -> usize {
        let name = name(self);
        let row = self.rows.push(parent, name);
        self.by_place.insert(place, row);
        row
    }

    fn label(&mut self, parent: Option<usize>, index: usize, text: &str) -> usize {
        self.child(parent, NameKey::Label(index), |forest| {
            RowName::Label(forest.shared(text))
        })
    }

    /// The place under `root` of the parent that the record names, if it names one.
    fn anchor(&mut self, record: &Record<'_>, root: Option<usize>) -> Option<Option<usize>> {
        let (mut place, mut unknown) = (root, Vec::new());
        for ancestor in ancestors(record)? {
            if let Some(known) = self.anchors.get(&(root, ancestor.path)) {
                place = Some(*known);
                break;
            }
            unknown.push(ancestor);
        }
        for ancestor in unknown.into_iter().rev() {
            let row = self.label(place, ancestor.label_index, ancestor.label);
            self.anchors.insert((root, ancestor.path), row);
            place = Some(row);
        }
        Some(place)
    }

    #[inline(always)]
    fn argument(&mut self, label: usize, argument: ArgumentValue<'_>) -> usize {
        let text = match argument {
            ArgumentValue::Number(number) => {
                let known = self.numbered.get(label, number);
                return known.unwrap_or_else(|| self.number(label, number));
            }
            ArgumentValue::Text(text) => text,
            _ => "(unknown argument)",
        };
        self.child(Some(label), NameKey::Text(text.as_ptr()), |forest| {
            RowName::TextArgument(forest.shared(text))
        })
    }

    fn number(&mut self, label: usize, number: u64) -> usize {
        let name = |_: &mut Self| RowName::NumberArgument(number);
        let row = self.child(Some(label), NameKey::Number(number), name);
        self.numbered.offer(label, number, row);
        row
    }

    fn shared(&mut self, text: &str) -> Rc<str> {
        Rc::clone(
            self.texts
                .entry(text.as_ptr())
                .or_insert_with(|| text.into()),
        )
    }
}

/// A [`RowName`] that is quick to hash, however long its text.
#[derive(Clone, Copy)]
enum NameKey {
    Label(usize),
    Number(u64),
    Text(*const u8),
}

/// A key and its parent row in two words, which are hashed in one step and keep the table small.
#[derive(PartialEq, Eq)]
struct ChildKey(u64, u64);

impl ChildKey {
    fn new(parent: Option<usize>, key: NameKey) -> Self {
        let (kind, value) = match key {
            NameKey::Label(label) => (0, label as u64),
            NameKey::Number(number) => (1, number),
            NameKey::Text(text) => (2, text.addr() as u64),
        };
        Self(parent.map_or(0, |row| row as u64 + 1) << 2 | kind, value)
    }
}

impl Hash for ChildKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(u128::from(self.0) << 64 | u128::from(self.1));
    }
}
