//! The runs of one command so far, and how they ended.

use std::process::{ExitCode, ExitStatus};

use pmcount::__program::{Collector, Coverage, die_like};
use pmcount::bench::Summary;
use serde::Serialize;

use super::events::Choice;
use super::runner::{Counted, Run, Runner};

/// The status when the command caught an interruption and exited with 0: what shells give for Ctrl-C.
const INTERRUPTED: u8 = 130;

pub const DROPPED_COUNTERS: &str = "the kernel drops the counters of a program that is set-uid or \
                                    set-gid, has file capabilities, or may not be read";

pub struct Tally {
    pub collector: Collector,
    pub status: ExitStatus,
    /// Whether every run that was asked for is in the results.
    pub is_complete: bool,
    /// How many of the runs in the results failed.
    pub failed_runs: u64,
    /// Why a part of the command is missing from the results, if one is.
    pub gap: Option<&'static str>,
    /// What a reader of the results needs to know.
    pub notes: Vec<String>,
}

/// The saved results format, with one more field.
#[derive(Serialize)]
pub struct SavedCommand<'a> {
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
            gap: None,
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
        self.note(run.caveats);
        match run.counted {
            Counted::ByKernel(counts, usage) => {
                self.collector.push(&counts, run.ended.elapsed, usage)
            }
            Counted::ByTranslator(translated) => {
                for gap in translated.gaps() {
                    let detail = format!("{gap}, so it went on uncounted");
                    self.note_gap("a part of the command could not be translated", &detail);
                }
                self.collector.push_translated(*translated);
            }
        }
        self.note_coverage(run.coverage);
        if !run.ended.status.success() {
            self.failed_runs += 1;
            self.status = run.ended.status;
        }
    }

    pub fn note_coverage(&mut self, coverage: Coverage) {
        match coverage {
            Coverage::Whole => {}
            Coverage::Nothing | Coverage::LostProgram => {
                self.note_gap("a part of the command was not counted", DROPPED_COUNTERS);
            }
            Coverage::LeftRunning => self.note_gap(
                "a background job outlived the command",
                "the command left processes running; have it `wait` for them",
            ),
            Coverage::Unknown => self.note_gap(
                "a part of the command may not have been counted",
                "there were too many threads, or they mapped code too quickly, for pmcount to follow",
            ),
        }
    }

    /// `gap` is saved as the reason why the result is unfinished.
    pub fn note_gap(&mut self, gap: &'static str, detail: &str) {
        self.gap.get_or_insert(gap);
        self.note([format!("the counts are incomplete: {detail}")]);
    }

    pub fn summarize(&self, name: &str, runner: Option<&Runner>) -> Summary {
        let unfinished = match self.is_complete {
            false => Some("a run failed or was interrupted".to_owned()),
            true => self.gap.map(str::to_owned),
        };
        let settings = runner.map_or(&[][..], Runner::settings);
        let summary = (self.collector).summarize(name, self.failed_runs, unfinished, settings);
        let compiler = runner.and_then(|it| super::compiler::of(it.command.first()?));
        let summary = pmcount::__program::with_compiler(summary, compiler);
        let shortfalls = runner.into_iter().flat_map(|it| &it.launcher.shortfalls);
        let notes = self.notes.iter().chain(shortfalls);
        notes.fold(summary, Summary::with_note)
    }

    /// If a signal ended the command, the same one ends this process, so print everything first.
    pub fn exit_code(&self) -> ExitCode {
        match self.status.success() && !self.is_complete {
            true => ExitCode::from(INTERRUPTED),
            false => die_like(self.status).into(),
        }
    }
}
