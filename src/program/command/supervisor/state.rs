//! What the supervisor knows about each thread.

use std::cell::RefCell;
use std::ffi::c_long;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Instant;

use ahash::{AHashMap, AHashSet};
use parking_lot::MutexGuard;

use super::clock_counts::TranslatedCounts;
use super::head_start::HeadStart;
use super::pacing::Pacing;
use super::spaces::{CodeRemap, SharedSpace};
use super::tenure::Tenure;
use crate::program::command::cache::{SharedCache, ThreadCache};
use crate::program::command::clock::{Clock, ClockId};
use crate::program::command::executions::CommandRuns;
use crate::program::command::memory::{Memory, SharedTraceeMemory, WrittenFiles};
use crate::program::command::process;
use crate::program::command::random_files::RandomFile;
use crate::program::command::tracer::Tracer;
use crate::program::command::types::{ClockReport, GapCause, Gaps, TranslationOptions};
use crate::program::fixed_random;
use crate::sys::Errno;
use crate::sys::trace::{JobControl, TraceEvent, Tracee, UserDispatch, UserRegs};
use crate::translate::cache::Counting;
use crate::translate::weights::Class;

pub(in crate::program::command) struct Supervisor {
    pub(super) command: Tracee,
    pub(super) is_posing: bool,
    pub(super) fixes_random_files: bool,
    pub(super) counting: Counting,
    /// `None` if the command sees the real clock.
    pub(super) clock: Option<Clock<TranslatedCounts>>,
    pub(super) tracer: Tracer,
    pub(super) pacing: Pacing,
    pub(super) job_control: JobControl,
    pub(super) written_files: WrittenFiles,
    pub(super) threads: AHashMap<Tracee, Thread>,
    /// Those that have begun to start another, and some that have finished.
    pub(super) spawners: AHashSet<Tracee>,
    /// New threads that have stopped before their parent has told of them.
    pub(super) unclaimed: AHashMap<Tracee, TraceEvent>,
    /// For threads that were told of first: the space that they share, if they share one.
    pub(super) expected: AHashMap<Tracee, Option<SharedSpace>>,
    /// Whether the command's first program is being translated.
    pub(super) has_started: bool,
    pub(super) status: Option<ExitStatus>,
    pub(super) outcome: SupervisedRun,
}

pub(in crate::program::command) struct SupervisedRun {
    pub executions: CommandRuns,
    pub gaps: Gaps,
    pub left_threads_running: bool,
    /// What there is to say of the counting clock, if there was one.
    pub clock: ClockReport,
}

pub(super) struct Thread {
    pub space: SharedSpace,
    /// The space's memory, and that one of its caches which is the thread's own.
    pub memory: SharedTraceeMemory,
    pub cache: SharedCache,
    pub tenure: Tenure,
    pub phase: Phase,
    /// It is to be let go as soon as it has the program's registers.
    pub is_leaving: bool,
    /// The address from which it was last sent on.
    pub resumed_at: u64,
    /// The kernel has this setting only while the thread runs in place, as it goes by a call's address.
    pub dispatch: Option<UserDispatch>,
}

/// Where a thread runs. In all but the first, it has the program's registers.
pub(super) enum Phase {
    InCache,
    /// It runs the instruction at this address in place, as that cannot be copied.
    Stepping(u64, Class),
    /// The kernel is building the frame of a signal handler.
    EnteringHandler,
    Syscall(InPlaceCall),
    /// It is left stopped until it can borrow one.
    AwaitingCache,
}

/// A system call that is made in place, so that the supervisor sees its end.
#[derive(Default)]
pub(super) struct InPlaceCall {
    /// Its address, until it has been counted.
    pub uncounted: Option<u64>,
    pub has_begun: bool,
    pub purpose: CallPurpose,
    /// The program's own arguments, if the call has been given others.
    pub original: Option<[u64; 6]>,
}

/// What the supervisor does about a call that is made in place.
#[derive(Default)]
pub(super) enum CallPurpose {
    Remap(CodeRemap),
    /// It is yet to start a thread or a process.
    Spawn {
        shares_memory: bool,
    },
    /// It has started a thread, and does not return yet.
    Spawned(HeadStart),
    Open,
    ReadRandom(RandomFile),
    /// It may be interrupted and begin again. This is when it first began.
    Wait(Option<Instant>),
    /// It does more of the call with that number, which was cut short after that many bytes.
    Transfer {
        number: c_long,
        done: u64,
    },
    SetUserDispatch,
    #[default]
    Other,
}

/// A call of `clock_gettime`, for which a thread has stopped in its trap.
pub(super) struct TrappedRead {
    pub clock: ClockId,
    pub into: u64,
    /// The program's registers, and where the call is in the cache.
    pub registers: UserRegs,
    pub copy: u64,
}

impl Thread {
    pub fn cache(&self) -> MutexGuard<'_, ThreadCache> {
        self.cache.lock()
    }

    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock()
    }

    pub fn shares_space_with(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.space, &other.space)
    }

    /// Gives the kernel the program's setting, or takes that away.
    pub fn set_user_dispatch(&self, id: Tracee, is_in_force: bool) -> Result<(), Errno> {
        (self.dispatch).map_or(Ok(()), |it| id.set_user_dispatch(is_in_force.then_some(it)))
    }
}

/// Why a stopped thread does not go on in translation.
pub(super) enum Halt {
    /// It has the program's registers, and will run natively.
    Obstacle(GapCause),
    /// A request failed, most likely because the thread has been killed.
    Failed(Errno),
}

impl From<Errno> for Halt {
    fn from(errno: Errno) -> Self {
        Self::Failed(errno)
    }
}

impl From<GapCause> for Halt {
    fn from(obstacle: GapCause) -> Self {
        Self::Obstacle(obstacle)
    }
}

impl Supervisor {
    /// `command` must be traced, and its exec must not have been waited for.
    pub fn new(
        command: Tracee,
        options: TranslationOptions,
        counting: Counting,
        clock: Option<Clock<TranslatedCounts>>,
    ) -> Self {
        let mut executions = CommandRuns::new(options, counting.quantities);
        if clock.is_some() {
            executions.keep_journal();
        }
        Self {
            command,
            is_posing: options.is_portable,
            fixes_random_files: fixed_random::is_in_force(),
            counting,
            clock,
            tracer: Tracer::default(),
            pacing: Pacing::default(),
            job_control: JobControl::take_over(),
            written_files: WrittenFiles::default(),
            threads: AHashMap::new(),
            spawners: AHashSet::new(),
            unclaimed: AHashMap::new(),
            expected: AHashMap::new(),
            has_started: false,
            status: None,
            outcome: SupervisedRun {
                executions,
                gaps: Gaps::default(),
                left_threads_running: false,
                clock: ClockReport::default(),
            },
        }
    }

    /// Frees a thread's cache, and collects the counts of its space if it was the last there.
    pub(super) fn retire(&mut self, mut thread: Thread) {
        if thread.tenure.has_cache {
            thread.lend_cache();
        }
        self.let_go_of(thread.space);
    }

    pub(super) fn let_go_of(&mut self, space: SharedSpace) {
        if let Some(space) = Rc::into_inner(space).map(RefCell::into_inner) {
            space.memory.lock().guard = None;
            (space.caches()).for_each(|mut it| it.add_to(&mut self.outcome.executions));
            // A process that has been let go could still write to them.
            if self.status.is_none() && self.outcome.gaps.0.is_empty() {
                space.keep_spares();
            }
        }
    }

    pub(super) fn is_tracing(&self, id: Tracee) -> bool {
        self.threads.contains_key(&id)
            || self.expected.contains_key(&id)
            || self.unclaimed.contains_key(&id)
    }

    /// Has a thread be let go at its next stop, and stops it.
    pub(super) fn ask_to_leave(&mut self, id: Tracee) {
        if let Some(thread) = self.threads.get_mut(&id) {
            thread.is_leaving = true;
            // A process's first thread vanishes with no event when an untraced one executes a program.
            if id.interrupt().is_err() {
                self.forget(id);
            }
        }
    }

    /// Asks the threads of a space to leave. Returns whether some could still run in their caches.
    pub(super) fn ask_all_to_leave(&mut self, space: &SharedSpace) -> bool {
        let is_shared = |other: &SharedSpace| Rc::ptr_eq(other, space);
        let sharers = self.threads.iter().filter(|(_, it)| is_shared(&it.space));
        for id in Vec::from_iter(sharers.map(|(id, _)| *id)) {
            self.ask_to_leave(id);
        }
        // The parent of a `vfork` cannot stop before its child has gone on, but is not in its cache.
        let is_in_cache = |it: &Thread| is_shared(&it.space) && matches!(it.phase, Phase::InCache);
        self.threads.values().any(is_in_cache) || self.expected.values().flatten().any(is_shared)
    }

    pub(super) fn forget(&mut self, id: Tracee) {
        self.tracer.crowd.forget(id);
        self.pacing.forget(id);
        self.clock.iter_mut().for_each(|clock| clock.forget(id));
        self.unclaimed.remove(&id);
        if let Some(space) = self.expected.remove(&id).flatten() {
            self.let_go_of(space);
        }
        if let Some(thread) = self.threads.remove(&id) {
            self.retire(thread);
        }
    }

    pub(super) fn note_gap(&mut self, program: &str, obstacle: GapCause) {
        self.outcome.gaps.note(program, obstacle);
    }

    pub(super) fn note_gap_in(&mut self, id: Tracee, obstacle: GapCause) {
        self.note_gap(&process::program_name(id), obstacle);
    }

    /// Counts one instruction that did not run from a copy.
    pub(super) fn count_in_place(
        &mut self,
        id: Tracee,
        thread: &Thread,
        address: u64,
        class: Class,
    ) {
        let executions = &mut self.outcome.executions;
        let place = thread
            .memory()
            .try_place_of(address, Some((id, executions)));
        executions.add(|| place.flatten(), class.into(), 1);
        thread.cache().add_in_place(class);
    }
}
