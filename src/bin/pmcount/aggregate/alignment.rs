//! Aligning each run with the first, and finding where they diverge.

use serde::Serialize;

use super::matching;
use super::run::Labels;
use super::track::{NamedThread, Ranges, RecordEdge, ThreadTrace};

/// The first record at which a thread differs from its partner in the first run.
#[derive(Serialize)]
pub struct Divergence {
    /// The number of the run, from 1.
    pub run: usize,
    /// The position among the thread's records, from 1.
    pub position: usize,
    pub inside: Option<String>,
    /// What the first run did there. `None` if that run has no such thread.
    pub expected: Option<ThreadAtDivergence>,
    pub found: Option<ThreadAtDivergence>,
}

#[derive(Serialize)]
pub struct ThreadAtDivergence {
    pub thread: NamedThread,
    /// `None` if the thread has no more records.
    pub record: Option<NamedEdge>,
}

#[derive(Serialize)]
pub struct NamedEdge {
    pub kind: RecordEdge,
    pub label: String,
}

#[derive(Default)]
pub struct Alignment {
    /// The first run's threads, with the ranges of their counts over all runs.
    pub tracks: Vec<ThreadTrace>,
    pub divergences: Vec<Divergence>,
    runs: usize,
    runs_with_other_arguments: Vec<String>,
}

impl Alignment {
    pub fn add(&mut self, tracks: Vec<ThreadTrace>, events: usize, labels: &Labels) {
        self.runs += 1;
        if self.runs == 1 {
            self.tracks = tracks;
            return;
        }
        let mut partners = vec![None; self.tracks.len()];
        let mut extras: Vec<Option<&ThreadTrace>> = tracks.iter().map(Some).collect();
        for [ours, theirs] in matching::pair([&self.tracks, &tracks]) {
            partners[ours] = extras[theirs].take();
        }
        let mut has_other_arguments = false;
        for (track, partner) in self.tracks.iter_mut().zip(partners) {
            let shared = partner.map_or(0, |partner| track.shared_steps(partner));
            match partner.filter(|partner| partner.packed_steps == track.packed_steps) {
                Some(partner) => has_other_arguments |= partner.arguments != track.arguments,
                None => self.divergences.push(Divergence::at(
                    self.runs,
                    shared,
                    Some(track),
                    partner,
                    labels,
                )),
            }
            let joined = |event: usize| {
                partner.map_or_else(Ranges::default, |partner| {
                    track.ranges[event].join(&partner.ranges[event], shared)
                })
            };
            track.ranges = (0..events).map(joined).collect();
        }
        let extras = extras.into_iter().flatten();
        self.divergences
            .extend(extras.map(|extra| Divergence::at(self.runs, 0, None, Some(extra), labels)));
        if has_other_arguments {
            self.runs_with_other_arguments.push(self.runs.to_string());
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let diverged = (!self.divergences.is_empty()).then(|| {
            "the runs diverge, so a label's spread may be different work and not noise; intervals \
             are compared only up to each divergence"
                .to_owned()
        });
        let other_arguments = (!self.runs_with_other_arguments.is_empty()).then(|| {
            format!(
                "spans with the same labels have other arguments than in run 1, so their spread \
                 may be different work: run {}",
                self.runs_with_other_arguments.join(", ")
            )
        });
        diverged.into_iter().chain(other_arguments)
    }
}

impl Divergence {
    fn at(
        run: usize,
        shared: usize,
        expected: Option<&ThreadTrace>,
        found: Option<&ThreadTrace>,
        labels: &Labels,
    ) -> Self {
        let mut inside = None;
        let [expected, found] = [expected, found].map(|track| {
            let step = track?.steps().nth(shared);
            inside = inside.or(step.and_then(|step| step.inside));
            Some(ThreadAtDivergence {
                thread: track?.thread.clone(),
                record: step.map(|step| NamedEdge {
                    kind: step.edge,
                    label: labels.brief(step.label),
                }),
            })
        });
        Self {
            run,
            position: shared + 1,
            inside: inside.map(|label| labels.brief(label)),
            expected,
            found,
        }
    }
}
