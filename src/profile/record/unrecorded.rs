//! Noticing the work of threads that have no span, and of child processes.

use std::collections::BTreeMap;
use std::process;

use crate::event::Event;
use crate::profile::format::{Calibration, Header, ThreadEntry};
use crate::sys::{self, CpuClock};

/// Work is negligible up to this fraction of the CPU time of the threads that have spans.
const NEGLIGIBLE_SHARE: u64 = 20;
const NEGLIGIBLE_NANOS: u64 = 2_000_000;
/// What a thread may take to exit after its last record.
const EXIT_NANOS: u64 = 500_000;

/// The CPU time of the process, and that of its threads with spans.
pub(super) struct CpuAccount {
    /// What the other threads and the children had used when the profile began.
    elsewhere_before: u64,
    main_before: u64,
    /// The kernel's id for each thread's number in the file. The main thread is left out.
    threads: BTreeMap<u32, u32>,
    of_ended_threads: u64,
}

impl CpuAccount {
    /// `None` off the main thread, where other threads may be unrelated, as they are under `cargo
    /// test`. The wall clock needs no account, since it runs on while a span waits.
    pub fn open(header: &Header) -> Option<Self> {
        let is_clock = |name: &String| *name == Event::WALL_TIME.to_string();
        let is_wanted =
            sys::thread_id() == process::id() && !header.events.iter().all(|it| is_clock(&it.name));
        let (main_before, elsewhere_before) = main_and_elsewhere().filter(|_| is_wanted)?;
        Some(Self {
            elsewhere_before,
            main_before,
            threads: BTreeMap::new(),
            of_ended_threads: 0,
        })
    }

    pub fn start_thread(&mut self, number: u32, id: u32) {
        if id != process::id() {
            self.threads.insert(number, id);
        }
    }

    pub fn end_thread(&mut self, number: u32) {
        let nanos = self
            .threads
            .remove(&number)
            .and_then(|id| CpuClock::Thread(id).nanos());
        self.of_ended_threads += nanos.map_or(0, |it| it + EXIT_NANOS);
    }

    /// A thread with no counts that stands for the unrecorded work, if there was any to speak of.
    pub fn stand_in(&self, header: &Header) -> Option<ThreadEntry> {
        let (main, elsewhere) = main_and_elsewhere()?;
        let running = self
            .threads
            .values()
            .filter_map(|id| CpuClock::Thread(*id).nanos());
        let of_threads = self.of_ended_threads + running.sum::<u64>();
        let unrecorded = elsewhere.saturating_sub(self.elsewhere_before + of_threads);
        let recorded = main.saturating_sub(self.main_before) + of_threads;
        (unrecorded > NEGLIGIBLE_NANOS.max(recorded / NEGLIGIBLE_SHARE)).then(|| ThreadEntry {
            id: 0,
            name: "(no spans)".to_owned(),
            failure: format!(
                "threads with no span, or child processes, worked for {} ms; open a span on each \
                 thread, or count the whole command with `pmcount stat`",
                unrecorded / 1_000_000
            ),
            calibration: vec![Calibration::default(); header.events.len()],
            absences: Vec::new(),
        })
    }
}

fn main_and_elsewhere() -> Option<(u64, u64)> {
    let main = CpuClock::Thread(process::id()).nanos()?;
    let all = CpuClock::ThisProcess.nanos()? + CpuClock::EndedChildren.nanos()?;
    Some((main, all.saturating_sub(main)))
}
