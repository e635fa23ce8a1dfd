//! A profiler that writes to a temporary file, and the spans that come back from it.

use std::path::PathBuf;

use pmcount::profile::{Profile, RecordKind, Summary};
use pmcount::{Builder, Counter, Profiler};
use tempfile::TempDir;

pub struct Recording {
    pub profiler: Profiler,
    folder: TempDir,
}

/// A span, with a value or none for each event.
#[derive(Clone, Debug, PartialEq)]
pub struct Spanned {
    pub label: String,
    pub argument: Option<String>,
    pub thread: usize,
    pub is_finished: bool,
    pub own: Vec<Option<u64>>,
    pub total: Vec<Option<u64>>,
}

impl Recording {
    pub fn start(events: &str) -> Self {
        Self::with_builder(Counter::builder(events))
    }

    pub fn with_builder(builder: Builder) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let profiler = Profiler::with_builder(folder.path().join("run.pmprof"), builder).unwrap();
        Self { profiler, folder }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("run.pmprof")
    }

    pub fn finish(&self) -> Profile {
        self.profiler.finish().unwrap();
        Profile::open(self.path()).unwrap()
    }

    pub fn summary(&self) -> Summary {
        self.finish().summary().unwrap()
    }

    /// In the order in which they ended.
    pub fn spans(&self) -> Vec<Spanned> {
        let (mut profile, mut spans) = (self.finish(), Vec::new());
        while let Some(record) = profile.next_record().unwrap() {
            if record.kind() != RecordKind::Begin {
                spans.push(Spanned {
                    label: record.label().to_owned(),
                    argument: record.argument().map(|argument| argument.to_string()),
                    thread: record.thread(),
                    is_finished: record.kind() == RecordKind::End,
                    own: record
                        .self_amounts()
                        .iter()
                        .map(|amount| amount.value())
                        .collect(),
                    total: record
                        .total_amounts()
                        .iter()
                        .map(|amount| amount.value())
                        .collect(),
                });
            }
        }
        spans
    }
}
