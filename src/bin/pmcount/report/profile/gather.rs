//! One pass over a profile's records, adding each to the rows that it belongs to.

use pmcount::profile::{Profile, Record, RecordKind};

use super::breakdown::Breakdown;
use super::rows::{Calls, Figure, Figures, Name, Rows, Weight};
use super::view::{Detail, View};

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
    /// The hits that the view leaves out, as their place is not known.
    pub unplaced_hits: u64,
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
        while let Some(record) = profile.next_record()? {
            let label = labels.row_of(&record);
            match record.kind() {
                RecordKind::Begin => {}
                RecordKind::Hit | RecordKind::HitCount => labels.rows.add_hits(label, &record),
                _ => labels.rows.add_to_label(label, &record),
            }
            if let Some(breakdown) = &mut breakdown {
                breakdown.add(&record, label, &labels.rows);
            }
        }
        let (mut calls, mut whole) = (Calls::default(), vec![Figure::default(); events]);
        for row in 0..labels.rows.len() {
            calls += labels.rows.calls(row);
            for (sum, figures) in whole.iter_mut().zip(labels.rows.figures(row)) {
                *sum += figures.own;
            }
        }
        Ok(Self {
            out_of_order: breakdown.as_ref().map_or(0, Breakdown::out_of_order),
            unplaced_hits: breakdown.as_ref().map_or(0, |it| it.unplaced_hits),
            breakdown: breakdown.map(|breakdown| breakdown.finish(&labels.rows)),
            labels: labels.rows,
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
