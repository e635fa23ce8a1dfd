//! The file, and everything else that a profiler's threads share.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::label::Label;
use super::retraction;
use super::unrecorded::CpuAccount;
use crate::counter::Builder;
use crate::counter::instrumented::Engine;
use crate::error::{Error, Result};
use crate::profile::error::ProfileError;
use crate::profile::format::{
    self, ChunkHead, ChunkKind, Header, MAX_LABEL_BYTES, MAX_LABELS, MAX_PARENTS, ThreadEntry,
    UNKNOWN_LABEL,
};
use crate::sys::{self, Errno, ProcessMark, RecordBuffer, RecordConsumer};

const LABEL_BATCH_BYTES: usize = 64 << 10;

pub(super) struct Sink {
    pub header: Header,
    /// Opens each thread's counters.
    pub builder: Builder,
    /// What the builder's readers count with, if not with the machine's own counters.
    pub engine: Option<Engine>,
    path: PathBuf,
    /// Finds the file even after the program has changed its directory.
    absolute_path: PathBuf,
    process: ProcessMark,
    is_finished: AtomicBool,
    state: Mutex<SinkState>,
}

thread_local! {
    static HOLDS_A_LOCK: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct SinkState {
    output: ProfileWriter,
    labels: HashMap<Box<str>, u32>,
    refused_a_label: bool,
    /// How many were asked for, which may be past the limit.
    parents: u32,
    threads: BTreeMap<u32, Arc<RecordConsumer>>,
    threads_started: u32,
    cpu_account: Option<CpuAccount>,
}

/// Why a profile ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FinishCause {
    /// The program called `finish`.
    Asked,
    /// The profiler was dropped, or the process is exiting.
    Implied,
}

#[derive(Default)]
struct ProfileWriter {
    /// `None` after `finish`, or after the first failure.
    file: Option<File>,
    failure: Option<Errno>,
    /// The bytes written, if the file is one that the limit on file sizes applies to.
    size: Option<u64>,
    /// Labels that no chunk holds yet.
    new_labels: Vec<u8>,
}

impl Sink {
    pub fn create(
        path: &Path,
        header: Header,
        builder: Builder,
        engine: Option<Engine>,
    ) -> Result<Self> {
        let cannot_create = |errno| Error::new(ProfileError::Create(path.to_owned(), errno));
        let process = ProcessMark::new().map_err(cannot_create)?;
        let io = |error: std::io::Error| cannot_create(error.into());
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .map_err(io)?;
        let size = file.metadata().map_err(io)?.is_file().then_some(0);
        if size.is_some() {
            if sys::try_lock(&file) == Err(Errno(libc::EWOULDBLOCK)) {
                return Err(Error::new(ProfileError::InUse(path.to_owned())));
            }
            file.set_len(0).map_err(io)?;
        }
        let mut output = ProfileWriter {
            file: Some(file),
            size,
            ..ProfileWriter::default()
        };
        output.write(&format::MAGIC);
        output.write(&format::VERSION.to_le_bytes());
        output.write_chunk(ChunkKind::Header, 0, &header.encode());
        let labels = HashMap::from([(UNKNOWN_LABEL.into(), 0)]);
        let state = SinkState {
            output,
            labels,
            cpu_account: CpuAccount::open(&header),
            ..SinkState::default()
        };
        Ok(Self {
            header,
            builder,
            engine,
            path: path.to_owned(),
            absolute_path: std::path::absolute(path).map_err(io)?,
            process,
            is_finished: AtomicBool::new(false),
            state: Mutex::new(state),
        })
    }

    /// Does `work` under the lock. A forked child gets `None`, because the file is its parent's and the
    /// lock may never be released. So does a thread that holds the lock already, which happens if its
    /// allocator opens spans.
    fn locked<T>(&self, work: impl FnOnce(&mut SinkState) -> T) -> Option<T> {
        if self.process.is_forked() || HOLDS_A_LOCK.replace(true) {
            return None;
        }
        let outcome = work(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner));
        HOLDS_A_LOCK.set(false);
        Some(outcome)
    }

    pub fn is_recording(&self) -> bool {
        !self.is_finished.load(Ordering::Relaxed) && !self.process.is_forked()
    }

    pub fn label(&self, text: &str) -> Label {
        let index = (self.is_recording()).then(|| self.locked(|state| state.intern(text)));
        Label::new(self.header.key, index.flatten().unwrap_or(0))
    }

    /// Returns the thread's number in the file.
    pub fn start_thread(&self, entry: &ThreadEntry, buffer: &RecordBuffer) -> Option<u32> {
        self.locked(|state| {
            let thread = state.threads_started;
            state.threads_started = thread.checked_add(1)?;
            (state.cpu_account.iter_mut()).for_each(|it| it.start_thread(thread, entry.id));
            state.threads.insert(thread, Arc::clone(buffer.consumer()));
            (state.output).write_chunk(ChunkKind::ThreadStart, thread, &entry.encode());
            Some(thread)
        })?
    }

    pub fn flush(&self, thread: u32, buffer: &RecordBuffer) {
        self.locked(|state| buffer.drain(|words| state.output.write_records(thread, words)));
    }

    /// Gives the thread's innermost span a number. The thread's records are written first, so that a
    /// reader meets a parent before its children.
    pub fn add_parent(&self, thread: u32, buffer: &RecordBuffer) -> Option<u32> {
        self.is_recording().then_some(())?;
        self.locked(
            |SinkState {
                 parents, output, ..
             }| {
                let number = mem::replace(parents, parents.saturating_add(1));
                (number < MAX_PARENTS).then(|| {
                    (buffer.consumer()).collect(|words| output.write_records(thread, words));
                    output.write_chunk(ChunkKind::Parent, thread, &[]);
                    number
                })
            },
        )?
    }

    pub fn end_thread(&self, thread: u32) {
        self.locked(|state| {
            (state.cpu_account.iter_mut()).for_each(|it| it.end_thread(thread));
            if let Some(consumer) = state.threads.remove(&thread) {
                consumer.collect(|words| state.output.write_records(thread, words));
                state.output.write_chunk(ChunkKind::ThreadEnd, thread, &[]);
            }
        });
    }

    pub fn finish(&self, ending: FinishCause) -> Result<()> {
        let outcome = self.locked(|state| self.finish_locked(state, ending));
        outcome
            .unwrap_or_else(|| Err(ProfileError::Forked(self.path.clone())))
            .map_err(Error::new)
    }

    fn finish_locked(
        &self,
        state: &mut SinkState,
        ending: FinishCause,
    ) -> Result<(), ProfileError> {
        if !self.is_finished.swap(true, Ordering::Relaxed) {
            for (thread, consumer) in mem::take(&mut state.threads) {
                consumer.collect(|words| state.output.write_records(thread, words));
            }
            if let Some(entry) = state
                .cpu_account
                .take()
                .and_then(|it| it.stand_in(&self.header))
            {
                let thread = state.threads_started;
                state
                    .output
                    .write_chunk(ChunkKind::ThreadStart, thread, &entry.encode());
            }
            // After a panic the profile is left marked as cut short. Otherwise the work that never
            // ran would look like an improvement.
            if !std::thread::panicking() {
                let length = state.output.size.filter(|_| ending == FinishCause::Implied);
                state.output.write_chunk(ChunkKind::Finish, 0, &[]);
                if let Some((file, length)) = state.output.file.as_ref().zip(length) {
                    retraction::arrange(self.absolute_path.clone(), file, length);
                }
            }
            state.output.close();
            state.labels = HashMap::new();
        }
        match (state.output.failure, state.refused_a_label) {
            (Some(errno), _) => Err(ProfileError::Write(self.path.clone(), errno)),
            (None, true) => Err(ProfileError::LabelLimit(self.path.clone())),
            _ if state.parents > MAX_PARENTS => Err(ProfileError::ParentLimit(self.path.clone())),
            _ => Ok(()),
        }
    }
}

impl SinkState {
    fn intern(&mut self, text: &str) -> u32 {
        let is_short = text.len() <= MAX_LABEL_BYTES;
        if is_short && let Some(index) = self.labels.get(text) {
            return *index;
        }
        if !is_short || self.labels.len() == MAX_LABELS {
            self.refused_a_label = true;
            return 0;
        }
        let index = self.labels.len() as u32;
        self.labels.insert(text.into(), index);
        format::put_text(&mut self.output.new_labels, text);
        if self.output.new_labels.len() > LABEL_BATCH_BYTES {
            self.output.write_labels();
        }
        index
    }
}

impl ProfileWriter {
    fn write_records(&mut self, thread: u32, words: &[u64]) {
        if !words.is_empty() {
            self.write_labels();
            self.write_chunk(ChunkKind::Records, thread, sys::words_as_bytes(words));
        }
    }

    fn write_labels(&mut self) {
        if !self.new_labels.is_empty() {
            let mut labels = mem::take(&mut self.new_labels);
            self.write_chunk(ChunkKind::Labels, 0, &labels);
            labels.clear();
            self.new_labels = labels;
        }
    }

    fn write_chunk(&mut self, kind: ChunkKind, thread: u32, payload: &[u8]) {
        if self.file.is_some() {
            let head = ChunkHead {
                kind,
                thread,
                length: payload.len() as u32,
                checksum: format::checksum(payload),
            };
            self.write(&head.encode());
            self.write(payload);
        }
    }

    /// Unlocks the file first, because a forked child may keep the descriptor, and the lock with it.
    fn close(&mut self) {
        self.file.take().iter().for_each(sys::unlock);
    }

    fn write(&mut self, bytes: &[u8]) {
        let Some(file) = &mut self.file else { return };
        self.size = self.size.map(|size| size + bytes.len() as u64);
        // Writing past the limit would raise SIGXFSZ, which ends the program.
        let outcome = match self.size.zip(sys::file_size_limit()) {
            Some((size, limit)) if size > limit => Err(Errno(libc::EFBIG)),
            _ => file.write_all(bytes).map_err(Errno::from),
        };
        if let Err(errno) = outcome {
            self.failure = Some(errno);
            self.close();
        }
    }
}
