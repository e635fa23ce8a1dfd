//! "Macro" noise: how far each label's self count ranges over the runs.

use std::cmp::Reverse;

use serde::Serialize;

use super::run::{Labels, ProfiledRun};
use super::track::Range;

#[derive(Serialize)]
pub struct LabelSpread {
    pub label: String,
    pub calls: Option<Range>,
    /// How many runs counted all of the label.
    pub runs: usize,
    /// `None` unless two runs did.
    #[serde(rename = "self")]
    pub own: Option<Range>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    runs: usize,
    range: Option<Range>,
}

impl Seen {
    fn add(&mut self, count: u64) {
        let new = Range::of(count);
        self.runs += 1;
        self.range = Some(self.range.map_or(new, |range| range.join(new)));
    }
}

#[derive(Clone)]
struct LabelSeen {
    calls: Seen,
    own: Vec<Seen>,
}

#[derive(Default)]
pub struct Spreads {
    whole_runs: usize,
    labels: Vec<LabelSeen>,
}

impl Spreads {
    pub fn add(&mut self, run: &ProfiledRun, events: usize) {
        // A label that is new in this run counted 0 in the earlier ones.
        let zero = Seen {
            runs: self.whole_runs,
            range: (self.whole_runs > 0).then_some(Range::of(0)),
        };
        self.labels.resize(
            run.totals.row_count(),
            LabelSeen {
                calls: zero,
                own: vec![zero; events],
            },
        );
        if run.is_cut_short {
            return;
        }
        self.whole_runs += 1;
        for (row, label) in self.labels.iter_mut().enumerate() {
            label.calls.add(run.totals.calls(row).calls);
            for (seen, column) in label.own.iter_mut().zip(&run.columns) {
                if let Some(count) = run.totals.figures(row)[*column].own.value() {
                    seen.add(count);
                }
            }
        }
    }

    /// Each label's spread in one event, largest label first.
    pub fn of_event(&self, event: usize, labels: &Labels) -> Vec<LabelSpread> {
        let spread = |(number, label): (usize, &LabelSeen)| {
            let Seen { runs, range } = label.own[event];
            LabelSpread {
                label: labels.text(number),
                calls: label.calls.range,
                runs,
                own: range.filter(|_| runs >= 2),
            }
        };
        let mut spreads: Vec<LabelSpread> = self.labels.iter().enumerate().map(spread).collect();
        spreads.sort_by_cached_key(|it| {
            (
                Reverse(it.own.map(|own| u128::from(own.min) + u128::from(own.max))),
                it.label.clone(),
            )
        });
        spreads
    }
}
