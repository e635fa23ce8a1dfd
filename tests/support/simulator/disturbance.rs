//! What can happen between two instructions, and when it does.

use std::time::{Duration, Instant};

/// One effect at an instruction boundary. A real preemption is `Interrupt` and `ContextSwitch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disturbance {
    /// Adds one to the instruction count and one to the interrupt count.
    Interrupt = 1,
    /// Takes the events off the PMU and puts them back: each page's lock changes.
    ContextSwitch,
    /// Puts the events in other registers. A vacated register holds garbage.
    MoveRegisters,
    /// Re-arms every register, so that its value and the page's offset jump.
    Overflow,
    /// Someone else takes every register. Pinned groups go into error state.
    LosePmu,
    /// The registers are free again. Pinned groups stay in error state until enabled.
    ReturnPmu,
    /// Migrates to the second type of core, where only `cpu_atom` events run. The others stop, with no
    /// error state.
    LeaveCoreType,
    ReturnToCoreType,
    /// Delivers `SIGUSR1`.
    Signal,
}

impl Disturbance {
    const ALL: [Self; 9] = [
        Self::Interrupt,
        Self::ContextSwitch,
        Self::MoveRegisters,
        Self::Overflow,
        Self::LosePmu,
        Self::ReturnPmu,
        Self::LeaveCoreType,
        Self::ReturnToCoreType,
        Self::Signal,
    ];

    /// Packs a sequence into one syscall argument, four bits each.
    pub(super) fn pack(sequence: &[Self]) -> u64 {
        assert!(sequence.len() <= 16, "at most 16 disturbances at once");
        let append = |packed, next: &Self| packed << 4 | *next as u64;
        sequence.iter().rev().fold(0, append)
    }

    pub(super) fn unpack(packed: u64) -> Vec<Self> {
        let known = |code| Self::ALL.into_iter().find(|kind| *kind as u64 == code);
        (0..16)
            .map_while(|i| known(packed >> (4 * i) & 15))
            .collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum When {
    /// Once, when the thread has retired this many instructions.
    At(u64),
    Every(u64),
    /// At each boundary, with a chance of one in this many.
    Randomly(u64),
    /// By the wall clock, like a timer tick.
    Timer(Duration),
}

/// The disturbances in store for one thread.
#[derive(Clone, Debug, Default)]
pub(super) struct Plan {
    entries: Vec<(When, Disturbance)>,
    last_tick: Option<Instant>,
}

impl Plan {
    pub fn add(&mut self, when: When, disturbance: Disturbance) {
        self.entries.push((when, disturbance));
    }

    /// How many one-off disturbances have yet to happen.
    pub fn scripted(&self) -> usize {
        let once = |entry: &&(When, _)| matches!(entry.0, When::At(_));
        self.entries.iter().filter(once).count()
    }

    pub fn take_due(&mut self, retired: u64, random: &mut fastrand::Rng) -> Vec<Disturbance> {
        let mut due = Vec::new();
        self.entries.retain(|&(when, disturbance)| {
            let now = match when {
                When::At(instruction) => retired >= instruction,
                When::Every(period) => retired.is_multiple_of(period),
                When::Randomly(mean) => random.u64(..mean.max(1)) == 0,
                When::Timer(period) => {
                    let ticks = self.last_tick.get_or_insert_with(Instant::now).elapsed() >= period;
                    self.last_tick.take_if(|_| ticks);
                    ticks
                }
            };
            due.extend(now.then_some(disturbance));
            !(now && matches!(when, When::At(_)))
        });
        due
    }
}
