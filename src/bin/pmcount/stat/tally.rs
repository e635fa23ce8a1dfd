//! The runs of one command so far, and how they ended.

use std::process::{ExitCode, ExitStatus};

use pmcount::__program::Collector;
use pmcount::bench::Summary;
use serde::Serialize;

use super::events::Choice;
use super::runner::{Run, Runner};
use crate::shared::steadying;

/// The status when the command caught an interruption and exited with 0: what shells give for Ctrl-C.
const INTERRUPTED: u8 = 130;

pub struct Tally {
    pub collector: Collector,
    pub status: ExitStatus,
    /// Whether every run that was asked for is in the results.
    pub is_complete: bool,
    /// How many of the runs in the results failed.
    pub failed_runs: u64,
    /// Whether a part of a translated command ran natively, and so is missing from the results.
    pub has_gaps: bool,
    /// What a reader of the results needs to know.
    notes: Vec<String>,
}

/// The saved results format, with one more field.
#[derive(Serialize)]
pub struct Saved<'a> {
    #[serde(flatten)]
    pub summary: &'a Summary,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub command: &'a str,
}

impl Tally {
    pub fn new(choice: &Choice, runs: usize) -> pmcount::Result<Self> {
        Ok(Self {
            collector: Collector::new(&choice.builder, runs)?,
            status: ExitStatus::default(),
            is_complete: false,
            failed_runs: 0,
            has_gaps: false,
            notes: Vec::new(),
        })
    }

    pub fn note(&mut self, notes: impl IntoIterator<Item = String>) {
        for note in notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    pub fn add(&mut self, run: Run) {
        self.note(run.caveats.iter().cloned());
        if let Some(translated) = run.translated() {
            self.has_gaps |= !translated.gaps().is_empty();
            let explain =
                |gap| format!("the counts are incomplete: {gap}, so it went on uncounted");
            self.note(translated.gaps().iter().map(explain));
            self.note(translated.left_threads_running().then(|| {
                "the command left processes running, which are counted only until its end"
                    .to_owned()
            }));
        }
        if !run.ended.status.success() {
            self.failed_runs += 1;
            self.status = run.ended.status;
        }
        run.add_to(&mut self.collector);
    }

    /// The notes that are still to be printed.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn summarize(&self, name: &str, runner: Option<&Runner>) -> Summary {
        let unfinished = match (self.is_complete, self.has_gaps) {
            (false, _) => Some("a run failed or was interrupted".to_owned()),
            (true, true) => Some("a part of the command could not be translated".to_owned()),
            (true, false) => None,
        };
        let settings = runner.map_or(&[][..], Runner::settings);
        let summary = (self.collector).summarize(name, self.failed_runs, unfinished, settings);
        let notes = self
            .notes
            .iter()
            .chain(runner.into_iter().flat_map(Runner::shortfalls));
        notes.fold(summary, Summary::with_note)
    }

    /// If a signal ended the command, the same one ends this process, so print everything first.
    pub fn exit_code(&self) -> ExitCode {
        match self.status.success() && !self.is_complete {
            true => ExitCode::from(INTERRUPTED),
            false => steadying::pass_on(self.status),
        }
    }
}
