//! What a stepped thread shares with its own signal handler.
//!
//! It is outside `step` because the translator, which `step` calls, has to ask [`is_stepping`].

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering, compiler_fence};

static STEPPERS_HANDLER: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Call it before the handler is installed.
pub(super) fn set_steppers_handler(handler: usize) {
    STEPPERS_HANDLER.store(handler, Ordering::Relaxed);
}

/// Whether a handler of SIGTRAP is the stepper's, and not the program's.
pub(super) fn is_steppers_handler(handler: usize) -> bool {
    STEPPERS_HANDLER.load(Ordering::Relaxed) == handler
}

thread_local! {
    /// Constant and without a destructor, so that a signal handler may use it.
    pub(super) static THREAD: StepState = const { StepState::new() };
}

#[inline]
pub(super) fn is_stepping() -> bool {
    THREAD.with(StepState::is_trapping)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Idle,
    Counting,
    PastLimit,
    /// The region used SIGTRAP, or did something else that cannot be followed.
    Spoiled,
}

/// A `Cell` that a signal handler on the same thread may change at any instruction.
pub(super) struct SignalCell(AtomicU64);

impl SignalCell {
    const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    pub fn get(&self) -> u64 {
        compiler_fence(Ordering::SeqCst);
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
    }
}

pub(super) struct Flag(SignalCell);

impl Flag {
    pub fn get(&self) -> bool {
        self.0.get() != 0
    }

    pub fn set(&self, value: bool) {
        self.0.set(value.into());
    }
}

pub(super) struct StepState {
    status: SignalCell,
    pub instructions: SignalCell,
    pub traps_left: SignalCell,
    pub stretch: SignalCell,
    stretches: SignalCell,
    /// Where to go on after a detour.
    pub resume_at: SignalCell,
    /// The address of a string instruction that traps after each of its rounds.
    pub repeating_at: SignalCell,
    /// Whether the program believes that SIGTRAP is blocked.
    pub pretends_blocked: Flag,
    /// Whether a SIGTRAP was sent meanwhile, and ought to be pending.
    pub holds_a_trap: Flag,
    /// Whether the trap flag is being set, so that a trap can only be the first step.
    pub is_starting: Flag,
    /// The number of a page of code that was readable after the last system call.
    pub readable_page: SignalCell,
}

/// The state of a stretch that another interrupted: from a signal handler, or after it had stopped.
pub(super) struct SavedStretch([u64; 7]);

impl StepState {
    const fn new() -> Self {
        Self {
            status: SignalCell::new(),
            instructions: SignalCell::new(),
            traps_left: SignalCell::new(),
            stretch: SignalCell::new(),
            stretches: SignalCell::new(),
            resume_at: SignalCell::new(),
            repeating_at: SignalCell::new(),
            pretends_blocked: Flag(SignalCell::new()),
            holds_a_trap: Flag(SignalCell::new()),
            is_starting: Flag(SignalCell::new()),
            readable_page: SignalCell::new(),
        }
    }

    #[inline]
    pub fn status(&self) -> Status {
        const COUNTING: u64 = Status::Counting as u64;
        const PAST_LIMIT: u64 = Status::PastLimit as u64;
        const SPOILED: u64 = Status::Spoiled as u64;
        match self.status.get() {
            COUNTING => Status::Counting,
            PAST_LIMIT => Status::PastLimit,
            SPOILED => Status::Spoiled,
            _ => Status::Idle,
        }
    }

    pub fn set_status(&self, status: Status) {
        self.status.set(status as u64);
    }

    /// Stops counting for `reason`, unless it has stopped already.
    pub fn stop(&self, reason: Status) {
        if self.status() == Status::Counting {
            self.set_status(reason);
        }
    }

    /// Whether traps are reaching the handler: if so, even the first of two loads is counted.
    #[inline]
    pub fn is_trapping(&self) -> bool {
        let earlier = self.instructions.get();
        self.instructions.get() != earlier
    }

    pub fn count_one(&self) {
        self.instructions.set(self.instructions.get() + 1);
    }

    pub fn begin(&self, limit: u64) -> SavedStretch {
        let outer = SavedStretch(self.of_one_stretch().map(SignalCell::get));
        self.stretches.set(self.stretches.get() + 1);
        self.stretch.set(self.stretches.get());
        self.traps_left.set(limit);
        self.repeating_at.set(0);
        self.readable_page.set(u64::MAX);
        self.set_status(Status::Counting);
        outer
    }

    pub fn end(&self, outer: SavedStretch) {
        self.of_one_stretch()
            .into_iter()
            .zip(outer.0)
            .for_each(|(word, value)| word.set(value));
    }

    fn of_one_stretch(&self) -> [&SignalCell; 7] {
        [
            &self.instructions,
            &self.traps_left,
            &self.stretch,
            &self.resume_at,
            &self.repeating_at,
            &self.pretends_blocked.0,
            &self.status,
        ]
    }
}
