//! One pass over a profile's records, adding each to the rows that it belongs to.

use pmcount::__program::{Calls, Figures, LabelRows};
use pmcount::profile::{Amount, Profile, Record};

use super::breakdown::Breakdown;
use super::rows::{Name, Rows, Weight};
use super::view::{Detail, View};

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
            labels: Rows::new(events, Weight::Own),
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
        view: View,
        mut observe: impl FnMut(&Record<'_>),
    ) -> pmcount::Result<Self> {
        let events = profile.events().len();
        let (mut report, mut rows) = (Self::empty(events), LabelRows::default());
        let labels = &mut report.labels;
        let mut breakdown =
            (view.by_thread || view.detail != Detail::Labels).then(|| Breakdown::new(events, view));
        while let Some(record) = profile.next_record()? {
            observe(&record);
            let label = rows.of(&record, || {
                labels.push(None, Name::Label(record.label().into()))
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

    /// From 0 to 1, or `None` if the event never counted.
    pub fn share(&self, weight: Weight, figures: Figures, event: usize) -> Option<f64> {
        let whole = self.whole[event].counted();
        (whole != 0).then(|| weight.of(figures) as f64 / whole as f64)
    }
}
