//! What all of a command's threads executed, by file and by offset in it.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ahash::AHashMap;

use super::calls::Calls;
use super::process;
use super::runs::Runs;
use super::snapshot::{Journal, RunSnapshot};
use super::types::TranslationOptions;
use crate::functions::{self, CodeFile, FileOffset, Functions, Landmarks};
use crate::sys::trace::Tracee;
use crate::translate::traced_path::TracedPath;
use crate::translate::weights::{Quantities, Quantity, Weights, Work};

/// Half of the descriptors that a process usually may have.
const MAX_OPEN_FILES: usize = 500;

pub(super) struct CommandRuns {
    totals: Weights,
    /// Those of plain instructions, which are most of all work, and are not in the totals.
    plain_runs: u64,
    /// `None` if only the totals are kept.
    by_offset: Option<Runs>,
    /// Everything that is added by offset goes here too, if snapshots may be taken.
    journal: Option<Journal>,
    /// `None` unless they are traced.
    pub calls: Option<Calls>,
    /// Whether the files are needed, for their symbols.
    opens_files: bool,
    seeks_allocators: bool,
    files: Vec<OpenFile>,
    positions: AHashMap<(PathBuf, Option<SystemTime>), usize>,
}

/// It is held open, since a command may delete a program that it has run.
struct OpenFile {
    path: PathBuf,
    file: Option<File>,
    modified: Option<SystemTime>,
    landmarks: Arc<Landmarks>,
}

impl CommandRuns {
    pub fn new(options: TranslationOptions, quantities: Quantities) -> Self {
        let keeps_offsets = options.keeps_functions;
        let seeks_allocators = quantities.has_any_of(Quantities::OF_ALLOCATORS);
        Self {
            totals: Weights::default(),
            plain_runs: 0,
            by_offset: keeps_offsets.then(Runs::default),
            opens_files: keeps_offsets || seeks_allocators,
            seeks_allocators,
            journal: None,
            calls: options.traces_calls.then(Calls::new),
            files: Vec::new(),
            positions: AHashMap::new(),
        }
    }

    pub fn keeps_offsets(&self) -> bool {
        self.by_offset.is_some()
    }

    /// Call it before anything is added.
    pub fn keep_journal(&mut self) {
        self.journal = self.keeps_offsets().then(Journal::default);
    }

    pub fn journal(&self) -> Option<&Journal> {
        self.journal.as_ref()
    }

    /// The number of a file that the thread has mapped. A file that was rebuilt gets a new one.
    pub fn file_number(&mut self, thread: Tracee, path: &Path) -> usize {
        let reachable = process::resolve(thread, "root", path);
        let file = (self.opens_files && reachable.is_file()).then(|| File::open(reachable));
        let file = file.and_then(Result::ok);
        let modified = file.as_ref().and_then(modified);
        *self
            .positions
            .entry((path.into(), modified))
            .or_insert_with(|| {
                (self.journal.iter()).for_each(|it| it.entries().paths.push(path.into()));
                let path = path.into();
                let file = file.filter(|_| self.files.len() < MAX_OPEN_FILES);
                let mut file = OpenFile {
                    path,
                    file,
                    modified,
                    landmarks: Arc::default(),
                };
                file.landmarks =
                    Landmarks::of(file.describe(), self.seeks_allocators, self.calls.is_some())
                        .into();
                self.files.push(file);
                self.files.len() - 1
            })
    }

    /// It has only what the counting needs.
    pub fn landmarks_of(&self, file: usize) -> Arc<Landmarks> {
        Arc::clone(&self.files[file].landmarks)
    }

    /// Whether allocators were looked for, and no file that ran has one.
    pub fn lacks_allocators(&self) -> bool {
        self.seeks_allocators
            && self
                .files
                .iter()
                .all(|it| it.landmarks.allocators.is_empty())
    }

    /// Adds the runs of one instruction, or its incidents of one kind.
    #[inline]
    pub fn add(&mut self, place: impl FnOnce() -> Option<FileOffset>, work: Work, runs: u64) {
        if work == Work::default() {
            self.plain_runs = self.plain_runs.saturating_add(runs);
        } else {
            self.add_totals(Weights::from_fn(|it| it.weight(work).saturating_mul(runs)));
        }
        if let Some(by_offset) = &mut self.by_offset {
            let place = place();
            by_offset.add(place, runs, work);
            if let Some(journal) = &self.journal {
                (journal.entries().changes).push(((place, work), runs.cast_signed()));
            }
        }
    }

    /// The command can write to its counters, so any value must be harmless.
    #[inline]
    pub fn add_totals(&mut self, more: Weights) {
        self.totals = Weights::from_fn(|it| self.totals[it].saturating_add(more[it]));
    }

    pub fn totals(&self) -> Weights {
        let plain = Weights::of(Work::default()) * self.plain_runs;
        Weights::from_fn(|it| self.totals[it].saturating_add(plain[it]))
    }

    pub fn total(&self, quantity: Quantity) -> u64 {
        self.totals()[quantity]
    }

    pub fn functions(&self, quantity: Quantity) -> Option<Functions> {
        let by_offset = self
            .by_offset
            .as_ref()
            .filter(|_| self.total(quantity) < u64::MAX)?;
        // The trace has no count but that of instructions.
        let calls = (self.calls.as_ref()).filter(|_| quantity == Quantity::Instructions);
        Some(self.name(by_offset.iter(), calls.and_then(Calls::paths), quantity))
    }

    pub fn functions_in(&self, snapshot: &RunSnapshot, quantity: Quantity) -> Option<Functions> {
        let runs = (snapshot.runs().into_iter()).map(|((place, work), runs)| (place, runs, work));
        self.keeps_offsets()
            .then(|| self.name(runs, None, quantity))
    }

    fn name(
        &self,
        runs: impl Iterator<Item = (Option<FileOffset>, u64, Work)>,
        traced: Option<Vec<(TracedPath, Option<FileOffset>)>>,
        quantity: Quantity,
    ) -> Functions {
        let sites = runs.map(|(place, runs, work)| (place, work, runs));
        functions::of_files(
            self.files.iter().map(OpenFile::describe),
            sites,
            traced,
            quantity,
        )
    }
}

impl OpenFile {
    fn describe(&self) -> CodeFile {
        // A file that was written over would give wrong names.
        let unchanged = self
            .file
            .as_ref()
            .filter(|file| modified(file) == self.modified);
        CodeFile {
            path: self.path.clone(),
            contents: unchanged.map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()).into()),
        }
    }
}

fn modified(file: &File) -> Option<SystemTime> {
    file.metadata().ok()?.modified().ok()
}
