//! A profile added up by label.

use super::amount::Amount;
use super::profile::Profile;
use super::sums::{Calls, LabelRows, Sums};
use crate::error::Result;

/// The spans of a [`Profile`] added up by label, over all threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    labels: Vec<LabelSummary>,
}

/// All the spans of one label. Its lists have an item for each of the profile's events.
#[doc(alias("QueryData"))]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelSummary {
    label: String,
    calls: Calls,
    own: Vec<Amount>,
    total: Vec<Amount>,
    blocked: Vec<Amount>,
}

impl Profile {
    /// Reads the remaining records, and adds them up by label.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// # let parse = profiler.label("parse");
    /// # (0..2).for_each(|_| drop(profiler.span(parse)));
    /// # profiler.finish()?;
    /// let summary = Profile::open(&path)?.summary()?;
    /// let parse = summary.get("parse").unwrap();
    /// assert_eq!(parse.calls(), 2);
    /// assert_eq!(parse.self_amounts(), parse.total_amounts());
    /// assert!(summary.get("typeck").is_none());
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`next_record`](Self::next_record).
    #[doc(alias("summarize", "perform_analysis", "perf-report"))]
    pub fn summary(&mut self) -> Result<Summary> {
        let gave_hits = std::mem::replace(&mut self.gives_hits, true);
        let summary = self.add_up();
        self.gives_hits = gave_hits;
        summary
    }

    fn add_up(&mut self) -> Result<Summary> {
        let mut sums = Sums::new(self.events().len());
        let (mut rows, mut texts) = (LabelRows::default(), Vec::new());
        while let Some(record) = self.next_record()? {
            let row = rows.of(&record, || {
                texts.push(record.label().to_owned());
                sums.push()
            });
            sums.add(row, &record);
        }
        let mut labels = Vec::from_iter(texts.into_iter().enumerate().map(|(row, label)| {
            let figures = sums.figures(row);
            LabelSummary {
                label,
                calls: sums.calls(row),
                own: figures.iter().map(|it| it.own).collect(),
                total: figures.iter().map(|it| it.total).collect(),
                blocked: (0..figures.len()).map(|it| sums.blocked(row, it)).collect(),
            }
        }));
        let weight = |label: &LabelSummary| label.own.first().map(Amount::counted);
        labels.sort_by(|a, b| {
            weight(b)
                .cmp(&weight(a))
                .then_with(|| a.label.cmp(&b.label))
        });
        Ok(Summary { labels })
    }
}

impl Summary {
    /// Every label that has a span or a hit, by falling self amount of the first event.
    pub fn labels(&self) -> &[LabelSummary] {
        &self.labels
    }

    /// The label with this text.
    pub fn get(&self, label: &str) -> Option<&LabelSummary> {
        self.labels.iter().find(|summary| summary.label == label)
    }
}

impl LabelSummary {
    /// The label's text.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// How many of its spans [ran](super::Activity::Running) it, lost and unfinished ones included.
    #[doc(alias("invocation_count"))]
    pub fn calls(&self) -> u64 {
        self.calls.calls
    }

    /// How often its result came from a cache.
    #[doc(alias("number_of_cache_hits"))]
    pub fn hits(&self) -> u64 {
        self.calls.hits
    }

    /// How many of its spans lost a counter, themselves or in a span inside them.
    pub fn lost(&self) -> u64 {
        self.calls.lost
    }

    /// How many of them were still open when their thread or the profile ended.
    pub fn unfinished(&self) -> u64 {
        self.calls.unfinished
    }

    /// What its spans took, without the spans inside them.
    #[doc(alias("self_time", "exclusive"))]
    pub fn self_amounts(&self) -> &[Amount] {
        &self.own
    }

    /// The part of its self amounts that was spent [waiting](super::Activity::Waiting) for another thread.
    #[doc(alias("blocked_time"))]
    pub fn blocked_amounts(&self) -> &[Amount] {
        &self.blocked
    }

    /// What its spans took, with the spans inside them. Recursion counts once.
    #[doc(alias("inclusive", "children"))]
    pub fn total_amounts(&self) -> &[Amount] {
        &self.total
    }
}
