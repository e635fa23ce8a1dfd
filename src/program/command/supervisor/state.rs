//! What the supervisor knows about each thread.

use std::cell::{RefCell, RefMut};
use std::ffi::c_long;
use std::ops::Range;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Instant;

use ahash::AHashMap;

use super::clock_counts::TranslatedCounts;
use super::listening::Listening;
use super::pacing::Pacing;
use super::spaces::SharedSpace;
use crate::program::command::cache::{Surroundings, ThreadCache};
use crate::program::command::clock::{Clock, ClockId};
use crate::program::command::executions::CommandRuns;
use crate::program::command::memory::WrittenFiles;
use crate::program::command::process;
use crate::program::command::random_files::RandomFile;
use crate::program::command::tracer::Tracer;
use crate::program::command::types::{ClockReport, GapCause, Gaps, TranslationOptions};
use crate::program::fixed_random;
use crate::sys::Errno;
use crate::sys::trace::{JobControl, TraceEvent, Tracee, UserDispatch, UserRegs};
use crate::translate::cache::Counting;
use crate::translate::weights::{Class, Weights};

pub(in crate::program::command) struct Supervisor {
    pub(super) command: Tracee,
    pub(super) is_posing: bool,
    pub(super) fixes_random_files: bool,
    pub(super) counting: Counting,
    /// `None` if the command sees the real clock.
    pub(super) clock: Option<Clock<TranslatedCounts>>,
    pub(super) tracer: Tracer,
    pub(super) listening: Listening,
    pub(super) pacing: Pacing,
    pub(super) job_control: JobControl,
    pub(super) written_files: Rc<RefCell<WrittenFiles>>,
    pub(super) threads: AHashMap<Tracee, Thread>,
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
    /// Which of the space's caches is its own.
    pub cache_position: usize,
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
    /// It may change the mappings of that code, and may let the `protected` pages run.
    Remap {
        changes: Vec<Range<u64>>,
        protected: Option<Range<u64>>,
    },
    /// It is yet to start a thread or a process.
    Spawn {
        shares_memory: bool,
    },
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
    pub fn cache(&self) -> RefMut<'_, ThreadCache> {
        RefMut::map(self.space.borrow_mut(), |space| {
            &mut space.caches[self.cache_position]
        })
    }

    pub fn shares_space_with(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.space, &other.space)
    }

    /// Gives the kernel the program's setting, or takes that away.
    pub fn set_user_dispatch(&self, id: Tracee, is_in_force: bool) -> Result<(), Errno> {
        (self.dispatch).map_or(Ok(()), |it| id.set_user_dispatch(is_in_force.then_some(it)))
    }

    /// Hands `fill` the thread's cache, and what is needed to add copies to it.
    pub fn fill_cache<T>(
        &self,
        id: Tracee,
        executions: &mut CommandRuns,
        is_posing: bool,
        tracer: Option<&mut Tracer>,
        fill: impl FnOnce(&mut ThreadCache, &mut Surroundings) -> T,
    ) -> T {
        let space = &mut *self.space.borrow_mut();
        let mut surroundings = Surroundings {
            thread: id,
            memory: &mut space.memory,
            executions,
            is_posing,
            tracer,
        };
        fill(&mut space.caches[self.cache_position], &mut surroundings)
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
        let mut executions = CommandRuns::new(options.keeps_functions, counting.quantities);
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
            listening: Listening::new(),
            pacing: Pacing::default(),
            job_control: JobControl::take_over(),
            written_files: Rc::default(),
            threads: AHashMap::new(),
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
    pub(super) fn retire(&mut self, thread: Thread) {
        thread.cache().user = None;
        thread.cache().set_heard(false);
        self.let_go_of(thread.space);
    }

    pub(super) fn let_go_of(&mut self, space: SharedSpace) {
        if let Some(space) = Rc::into_inner(space) {
            for mut cache in space.into_inner().caches {
                cache.add_to(&mut self.outcome.executions);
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
        self.listening.forget(id);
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
            .space
            .borrow_mut()
            .memory
            .place_of(id, address, executions);
        executions.add(|| place, class.into(), 1);
        (thread.cache().line.iter()).for_each(|line| line.add(Weights::of(class)));
    }
}
