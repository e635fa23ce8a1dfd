//! The reports of several files as one.

use ahash::HashMap;

use super::gather::Report;
use super::rows::{Name, Rows};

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
                let root = merged.push(None, Name::File(self.files));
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
struct RowIndex(HashMap<(Option<usize>, Name), usize>);

impl RowIndex {
    fn merge(&mut self, sum: &mut Rows, rows: &Rows, root: Option<usize>, first_thread: usize) {
        let mut ours = Vec::with_capacity(rows.len());
        for index in 0..rows.len() {
            let parent = rows.row(index).parent.map(|parent| ours[parent]).or(root);
            let name = match &rows.row(index).name {
                Name::Thread(thread) => Name::Thread(first_thread + thread),
                name => name.clone(),
            };
            let row = *(self.0.entry((parent, name)))
                .or_insert_with_key(|(_, name)| sum.push(parent, name.clone()));
            sum.add_row(row, rows, index);
            ours.push(row);
        }
    }
}
