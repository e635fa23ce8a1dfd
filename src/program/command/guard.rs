//! Guarding the hot pages of writable code against writes, so that their copies need no checks.
//!
//! A write waits until the copies are gone, where one to a page whose protection was changed would fail.
//! The kernel allows that only with the right to trace any process, or with `vm.unprivileged_userfaultfd`.

use std::io::{self, PipeWriter};
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ahash::AHashMap;

use super::injection::Injection;
use super::process;
use crate::sys::Errno;
use crate::sys::trace::{WriteFaults, wake_tracer};

/// Each takes up to three descriptors, which the counting itself may need.
const MOST_GUARDS: usize = 16;

static GUARDS: AtomicUsize = AtomicUsize::new(0);
static IS_REFUSED: AtomicBool = AtomicBool::new(false);
static HAS_WRITERS: AtomicBool = AtomicBool::new(false);

pub(super) struct Guard {
    faults: Arc<WriteFaults>,
    /// It is started for the first page.
    listener: Option<Listener>,
    pages: AHashMap<u64, PageHistory>,
}

struct Listener {
    written: Receiver<u64>,
    /// The thread ends when this is closed.
    pipe: PipeWriter,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct PageHistory {
    /// How often it has been found running since its last write.
    samples: u32,
    writes: u32,
    has_writer: bool,
}

/// Whether some guard has had a write since this was last asked.
pub(super) fn has_writers() -> bool {
    HAS_WRITERS.load(Relaxed) && HAS_WRITERS.swap(false, AcqRel)
}

pub(super) fn may_be_allowed() -> bool {
    !IS_REFUSED.load(Relaxed) && GUARDS.load(Relaxed) < MOST_GUARDS
}

impl Guard {
    /// The process must have one thread, since another could notice the descriptor that this takes.
    pub fn open(calls: &mut Injection) -> Result<Self, Errno> {
        let flags = (libc::O_CLOEXEC | libc::O_NONBLOCK) as u64;
        // A sandbox may kill for a call that it does not know.
        let descriptor = match process::is_sandboxed(calls.thread) {
            true => Err(Errno(libc::EPERM)),
            false => calls.call(libc::SYS_userfaultfd, [flags]),
        };
        let descriptor = descriptor.inspect_err(|it| {
            IS_REFUSED.fetch_or([libc::EPERM, libc::ENOSYS].contains(&it.0), Relaxed);
        })?;
        let faults = WriteFaults::take_from(calls.thread, descriptor);
        calls.call(libc::SYS_close, [descriptor])?;
        let faults = faults?.into();
        GUARDS.fetch_add(1, Relaxed);
        Ok(Self {
            faults,
            listener: None,
            pages: AHashMap::new(),
        })
    }

    /// Call it when a page has been found running. Returns whether it is now guarded.
    pub fn sample(&mut self, mapping: &Range<u64>, page: u64) -> bool {
        let history = self.pages.entry(page).or_default();
        history.samples = history.samples.saturating_add(1);
        // Each write costs as much as a few samples' worth of checks, and one is often followed by more.
        if history.has_writer || history.samples < 2 << history.writes.min(16) {
            return false;
        }
        if self.listener.is_none() {
            self.listener = Listener::start(Arc::clone(&self.faults)).ok();
        }
        self.listener.is_some() && self.faults.protect(mapping, page).is_ok()
    }

    /// A page that something is waiting to write to. It is not guarded anew until that has been let.
    pub fn next_written(&mut self) -> Option<u64> {
        let page = self.listener.as_ref()?.written.try_recv().ok()?;
        let history = self.pages.entry(page).or_default();
        (history.samples, history.has_writer) = (0, true);
        history.writes = history.writes.saturating_add(1);
        Some(page)
    }

    pub fn let_write(&mut self, page: u64) {
        self.faults.let_write(page);
        self.pages.entry(page).or_default().has_writer = false;
    }

    /// Those that may be guarded.
    pub fn pages(&self) -> impl Iterator<Item = u64> {
        self.pages.keys().copied()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        GUARDS.fetch_sub(1, Relaxed);
        if let Some(Listener { pipe, thread, .. }) = self.listener.take() {
            drop(pipe);
            let _ = thread.join();
        }
    }
}

impl Listener {
    fn start(faults: Arc<WriteFaults>) -> io::Result<Self> {
        let ((ending, pipe), (sender, written)) = (io::pipe()?, mpsc::channel());
        let thread = thread::Builder::new().spawn(move || {
            while let Some(page) = faults.next(ending.as_fd()) {
                let _ = sender.send(page);
                HAS_WRITERS.store(true, Release);
                // At the limit on processes, the supervisor's next event must do.
                for _ in
                    (0..1000).take_while(|_| HAS_WRITERS.load(Relaxed) && wake_tracer().is_err())
                {
                    thread::sleep(Duration::from_millis(1));
                }
            }
        })?;
        Ok(Self {
            written,
            pipe,
            thread,
        })
    }
}
