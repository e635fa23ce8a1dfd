//! One pass over a profile's records, which adds each to its rows, and the sum of several such reports.

use ahash::HashMap;
use pmcount::__program::{Calls, LabelRows, RowAmounts};
use pmcount::profile::{Amount, Profile, Record};

use super::breakdown::{ProfileView, RowDetail, ViewRows};
use super::rows::{RankedBy, RowName, Rows};

pub struct Report {
    /// A row for each label, over all threads.
    pub labels: Rows,
    /// The view's rows, unless those are just the labels.
    pub breakdown: Option<Rows>,
    pub calls: Calls,
    /// For each event, all that was counted inside spans.
    pub whole: Vec<Amount>,
    /// The spans that ended before a later one, in a view where that shows.
    pub out_of_order: u64,
    /// The hits that the view leaves out, as their place is not known.
    pub unplaced_hits: u64,
}

impl Report {
    pub fn empty(events: usize) -> Self {
        Self {
            labels: Rows::new(events, RankedBy::Own),
            breakdown: None,
            calls: Calls::default(),
            whole: vec![Amount::default(); events],
            out_of_order: 0,
            unplaced_hits: 0,
        }
    }

    /// `observe` is shown each record.
    pub fn gather(
        profile: &mut Profile,
        view: ProfileView,
        mut observe: impl FnMut(&Record<'_>),
    ) -> pmcount::Result<Self> {
        let events = profile.events().len();
        let (mut report, mut rows) = (Self::empty(events), LabelRows::default());
        let labels = &mut report.labels;
        let mut breakdown = (view.by_thread || view.detail != RowDetail::Labels)
            .then(|| ViewRows::new(events, view));
        while let Some(record) = profile.next_record()? {
            observe(&record);
            let label = rows.of(&record, || {
                labels.push(None, RowName::Label(record.label().into()))
            });
            labels.add(label, &record);
            if let Some(breakdown) = &mut breakdown {
                breakdown.add(&record, label, labels);
            }
        }
        for row in 0..labels.len() {
            report.calls += labels.calls(row);
            for (sum, figures) in report.whole.iter_mut().zip(labels.figures(row)) {
                *sum += figures.own;
            }
        }
        if let Some(breakdown) = breakdown {
            report.out_of_order = breakdown.out_of_order();
            report.unplaced_hits = breakdown.unplaced_hits;
            report.breakdown = Some(breakdown.finish(labels));
        }
        Ok(report)
    }

    /// A row's share from 0 to 1, or `None` if the event never counted.
    pub fn share(&self, weight: RankedBy, figures: RowAmounts, event: usize) -> Option<f64> {
        let whole = self.whole[event].counted();
        (whole != 0).then(|| weight.of(figures) as f64 / whole as f64)
    }
}

pub struct Sum {
    pub report: Report,
    by_file: bool,
    files: usize,
    labels: RowIndex,
    breakdown: RowIndex,
}

impl Sum {
    pub fn new(events: usize, by_file: bool) -> Self {
        Self {
            report: Report::empty(events),
            by_file,
            files: 0,
            labels: RowIndex::default(),
            breakdown: RowIndex::default(),
        }
    }

    /// Adds the next file, whose threads are numbered from `first_thread` on.
    pub fn add(&mut self, report: &Report, first_thread: usize) {
        let sum = &mut self.report;
        (self.labels).merge(&mut sum.labels, &report.labels, None, first_thread);
        if let Some(rows) = (report.breakdown.as_ref()).or(self.by_file.then_some(&report.labels)) {
            let merged =
                (sum.breakdown).get_or_insert_with(|| Rows::new(sum.whole.len(), rows.weight));
            let root = self.by_file.then(|| {
                let root = merged.push(None, RowName::File(self.files));
                for label in 0..report.labels.len() {
                    merged.add_self_of(root, &report.labels, label);
                }
                merged.add_totals(root, report.whole.iter().copied());
                root
            });
            self.breakdown.merge(merged, rows, root, first_thread);
        }
        self.files += 1;
        sum.out_of_order += report.out_of_order;
        sum.unplaced_hits = sum.unplaced_hits.saturating_add(report.unplaced_hits);
        sum.calls += report.calls;
        for (sum, whole) in sum.whole.iter_mut().zip(&report.whole) {
            *sum += *whole;
        }
    }
}

/// Finds a row of the sum by its parent and its name.
#[derive(Default)]
struct RowIndex(HashMap<(Option<usize>, RowName), usize>);

impl RowIndex {
    fn merge(&mut self, sum: &mut Rows, rows: &Rows, root: Option<usize>, first_thread: usize) {
        let mut ours = Vec::with_capacity(rows.len());
        for index in 0..rows.len() {
            let parent = rows.row(index).parent.map(|parent| ours[parent]).or(root);
            let name = match &rows.row(index).name {
                RowName::Thread(thread) => RowName::Thread(first_thread + thread),
                name => name.clone(),
            };
            let row = *(self.0.entry((parent, name)))
                .or_insert_with_key(|(_, name)| sum.push(parent, name.clone()));
            sum.add_row(row, rows, index);
            ours.push(row);
        }
    }
}
