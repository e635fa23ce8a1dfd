//! The reports of several files as one.

use ahash::HashMap;
use pmcount::__program::Calls;
use pmcount::profile::Amount;

use super::gather::Report;
use super::rows::{Name, Rows, Weight};

pub struct Sum {
    by_file: bool,
    files: usize,
    labels: Merged,
    breakdown: Option<Merged>,
    calls: Calls,
    whole: Vec<Amount>,
    out_of_order: u64,
    unplaced_hits: u64,
}

impl Sum {
    pub fn new(events: usize, by_file: bool) -> Self {
        Self {
            by_file,
            files: 0,
            labels: Merged::new(events, Weight::Own),
            breakdown: None,
            calls: Calls::default(),
            whole: vec![Amount::default(); events],
            out_of_order: 0,
            unplaced_hits: 0,
        }
    }

    /// Adds the next file, whose threads are numbered from `first_thread` on.
    pub fn add(&mut self, report: &Report, first_thread: usize) {
        self.labels.add(&report.labels, None, first_thread);
        if let Some(rows) = (report.breakdown.as_ref()).or(self.by_file.then_some(&report.labels)) {
            let merged =
                (self.breakdown).get_or_insert_with(|| Merged::new(self.whole.len(), rows.weight));
            let root = self.by_file.then(|| {
                let root = merged.rows.push(None, Name::File(self.files));
                for label in 0..report.labels.len() {
                    merged.rows.add_self_of(root, &report.labels, label);
                }
                merged.rows.add_totals(root, report.whole.iter().copied());
                root
            });
            merged.add(rows, root, first_thread);
        }
        self.files += 1;
        self.out_of_order += report.out_of_order;
        self.unplaced_hits = self.unplaced_hits.saturating_add(report.unplaced_hits);
        self.calls += report.calls;
        for (sum, whole) in self.whole.iter_mut().zip(&report.whole) {
            *sum += *whole;
        }
    }

    pub fn finish(self) -> Report {
        Report {
            labels: self.labels.rows,
            breakdown: self.breakdown.map(|merged| merged.rows),
            calls: self.calls,
            whole: self.whole,
            out_of_order: self.out_of_order,
            unplaced_hits: self.unplaced_hits,
        }
    }
}

struct Merged {
    rows: Rows,
    by_parent: HashMap<(Option<usize>, Name), usize>,
}

impl Merged {
    fn new(events: usize, weight: Weight) -> Self {
        Self {
            rows: Rows::new(events, weight),
            by_parent: HashMap::default(),
        }
    }

    fn add(&mut self, rows: &Rows, root: Option<usize>, first_thread: usize) {
        let mut ours = Vec::with_capacity(rows.len());
        for index in 0..rows.len() {
            let parent = rows.row(index).parent.map(|parent| ours[parent]).or(root);
            let name = match &rows.row(index).name {
                Name::Thread(thread) => Name::Thread(first_thread + thread),
                name => name.clone(),
            };
            let row = *(self.by_parent.entry((parent, name)))
                .or_insert_with_key(|(_, name)| self.rows.push(parent, name.clone()));
            self.rows.add_row(row, rows, index);
            ours.push(row);
        }
    }
}
