//! What `Counter` and `Group` share: kernel groups that are switched by ioctl and read by `read(2)`.

use std::hint::black_box;
use std::mem;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::builder::Options;
use super::count::Times;
use super::kernel_group::{KernelGroup, Placement, Tally};
use super::plan::{Notes, Plan, Slot, Wanted};
use super::refusal::Refusal;
use super::{Caveat, Count, Missing, Target, probe, threads};
use crate::sys::{self, Errno, Inherit, ProcessMark, Scope};
use crate::{Error, ErrorKind, Event, Result};

#[derive(Debug)]
pub(super) struct Meter {
    pub events: Vec<Event>,
    pub notes: Notes,
    slots: Vec<Slot>,
    parts: Vec<Part>,
    clock: Option<Stopwatch>,
    process: ProcessMark,
    /// The one thread on which a region can be measured, if there is such a limit.
    thread: Option<ThreadId>,
    /// Whether nothing can be counted once `disable` has returned. A task that is being started at
    /// that moment can inherit the enabled state.
    rests_when_disabled: bool,
    /// What it means if an event ran for less time than it was enabled.
    shortfall: Missing,
    enabled: bool,
    /// The totals at the last reset. The kernel's own reset keeps the times, and the counts of
    /// children that have exited.
    baseline: Totals,
    /// Allocated and touched at open, so that reading causes no page fault of its own.
    latest: Mutex<Totals>,
    region_start: Totals,
    latest_is_current: bool,
}

/// One kernel group on one thread or CPU.
#[derive(Debug)]
struct Part {
    group: KernelGroup,
    /// The plan's index of the group's first tally.
    first_tally: usize,
    /// Where its read goes in [`Totals::words`].
    first_word: usize,
}

#[derive(Clone, Debug)]
struct Totals {
    clock: u64,
    words: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Stopwatch {
    elapsed: u64,
    started: Option<u64>,
}

impl Stopwatch {
    fn read(&self) -> u64 {
        self.elapsed
            + self
                .started
                .map_or(0, |started| sys::monotonic_nanos().saturating_sub(started))
    }
}

impl Meter {
    pub fn open(wanted: &[Wanted], options: &Options) -> Result<Self> {
        let (placement, whole_process) = place(options, wanted[0].event)?;
        let mut plan = Plan::new(wanted, options, placement)?;
        let banks = if options.multiplex {
            split_to_fit(&plan)?
        } else {
            probe::check(&plan.tallies)?;
            vec![&plan.tallies[..]]
        };
        let open_banks = |scope| -> Result<Vec<KernelGroup>> {
            let banks = banks.iter().filter(|bank| !bank.is_empty());
            banks
                .map(|bank| KernelGroup::open(bank, Placement { scope, ..placement }))
                .collect()
        };
        let mut caveat = None;
        let groups_by_task = match whole_process {
            Some(pid) => {
                let attached =
                    threads::attach_to_all(pid, options.target, plan.events[0], open_banks)?;
                caveat = (!attached.is_certain).then_some(Caveat::ThreadsWereStarting);
                attached.handles
            }
            None => vec![open_banks(placement.scope)?],
        };

        plan.notes.caveats.extend(caveat);

        let (mut parts, mut first_word) = (Vec::new(), 0);
        for groups in groups_by_task {
            let mut first_tally = 0;
            for group in groups {
                let (tallies, words) = (group.tallies().len(), group.words());
                parts.push(Part {
                    group,
                    first_tally,
                    first_word,
                });
                first_tally += tallies;
                first_word += words;
            }
        }
        let totals = Totals {
            clock: 0,
            words: vec![0; first_word],
        };
        let mut meter = Self {
            clock: plan.slots.contains(&Slot::Clock).then(Stopwatch::default),
            thread: (options.target == Target::ThisThread).then(|| thread::current().id()),
            rests_when_disabled: placement.inherit == Inherit::Nothing && !options.enable_on_exec,
            shortfall: if plan.cpu.is_hybrid() {
                Missing::OtherCoreType
            } else {
                Missing::Multiplexed
            },
            events: plan.events,
            notes: plan.notes,
            slots: plan.slots,
            process: plan.process,
            parts,
            enabled: false,
            baseline: totals.clone(),
            region_start: totals.clone(),
            latest: Mutex::new(totals),
            latest_is_current: false,
        };
        // Runs the code of a read once, so that the first real one does not page it in.
        meter.disable()?;
        meter.reset()?;
        if let (Some(clock), true) = (&mut meter.clock, options.enable_on_exec) {
            clock.started = Some(sys::monotonic_nanos());
        }
        Ok(meter)
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// The last part is switched on last and off first, by code that is inlined into the caller, so
    /// that it counts as little of this crate as possible.
    #[inline(always)]
    pub fn enable(&mut self) -> Result<()> {
        let was_enabled = self.enabled;
        self.enable_all_but_last()?;
        match self.parts.last().map(|part| part.group.enable()) {
            Some(Err(errno)) => Err(self.failed_to_enable(errno, was_enabled)),
            _ => Ok(()),
        }
    }

    fn enable_all_but_last(&mut self) -> Result<()> {
        self.check_process()?;
        self.latest_is_current = false;
        if let Some(clock) = &mut self.clock {
            clock.started.get_or_insert_with(sys::monotonic_nanos);
        }
        let was_enabled = mem::replace(&mut self.enabled, true);
        let outcome = all_but_last(&self.parts)
            .iter()
            .try_for_each(|part| part.group.enable());
        outcome.map_err(|errno| self.failed_to_enable(errno, was_enabled))
    }

    #[cold]
    fn failed_to_enable(&mut self, errno: Errno, was_enabled: bool) -> Error {
        if !was_enabled {
            // The first failure is the one to report.
            let _ = self.disable();
        }
        Refusal::Os(errno).of(self.events[0])
    }

    #[inline(always)]
    pub fn disable(&mut self) -> Result<()> {
        self.check_process()?;
        let last = self
            .parts
            .last()
            .map_or(Ok(()), |part| part.group.disable());
        self.disable_all_but_last(last)
    }

    fn disable_all_but_last(&mut self, mut outcome: Result<(), Errno>) -> Result<()> {
        for part in all_but_last(&self.parts).iter().rev() {
            outcome = outcome.and(part.group.disable());
        }
        if let Some(clock) = &mut self.clock {
            *clock = Stopwatch {
                elapsed: clock.read(),
                started: None,
            };
        }
        self.enabled &= outcome.is_err();
        outcome.map_err(|errno| Refusal::Os(errno).of(self.events[0]))
    }

    pub fn reset(&mut self) -> Result<()> {
        self.refresh()?;
        mem::swap(
            &mut self.baseline,
            self.latest
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner),
        );
        self.latest_is_current = false;
        Ok(())
    }

    /// Hands `collect` a function from an event's position to its count since the last reset.
    pub fn read<R>(&self, collect: impl FnOnce(&dyn Fn(usize) -> Count) -> R) -> Result<R> {
        self.check_process()?;
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        read_into(&self.parts, self.clock.as_ref(), &mut latest)?;
        Ok(collect(&|at| self.count(at, &self.baseline, &latest)))
    }

    /// Like [`read`](Self::read), for the counts of `region` alone.
    #[inline]
    pub fn measure<T, R>(
        &mut self,
        region: impl FnOnce() -> T,
        collect: impl FnOnce(&dyn Fn(usize) -> Count) -> R,
    ) -> (T, R) {
        let mut began = self.mark_region_start();
        let switch = began.is_ok() && !self.enabled;
        if switch && let Err(error) = self.enable() {
            began = Err(missing(&error));
        }
        let restore = Restore {
            meter: self,
            disable: switch,
        };
        // Otherwise the optimizer may move pure work out of the bracket, or drop it.
        let output = black_box(black_box(region)());
        let outcome = restore
            .now()
            .and(began)
            .and_then(|()| self.refresh().map_err(|error| missing(&error)));
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let counts = collect(&|at| match outcome {
            Err(reason) if self.slots[at] != Slot::Absent => Count::none(reason),
            _ => self.count_of_region(at, &latest),
        });
        (output, counts)
    }

    fn mark_region_start(&mut self) -> Result<(), Missing> {
        if self.process.is_forked() {
            return Err(Missing::Forked);
        }
        if self
            .thread
            .is_some_and(|counted| counted != thread::current().id())
        {
            return Err(Missing::OtherThread);
        }
        if !self.latest_is_current {
            self.refresh().map_err(|error| missing(&error))?;
        }
        mem::swap(
            &mut self.region_start,
            self.latest
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner),
        );
        self.latest_is_current = false;
        Ok(())
    }

    fn refresh(&mut self) -> Result<()> {
        self.check_process()?;
        let latest = self
            .latest
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        self.latest_is_current = false;
        read_into(&self.parts, self.clock.as_ref(), latest)?;
        self.latest_is_current = !self.enabled && self.rests_when_disabled;
        Ok(())
    }

    #[inline]
    fn check_process(&self) -> Result<()> {
        if self.process.is_forked() {
            Err(Refusal::Forked.of(self.events[0]))
        } else {
            Ok(())
        }
    }

    fn count_of_region(&self, at: usize, end: &Totals) -> Count {
        let count = self.count(at, &self.region_start, end);
        // This thread did run, so something else had switched its counters off.
        let never_enabled = self.thread.is_some()
            && count.time_enabled() == Some(Duration::ZERO)
            && count.value() == Some(0);
        if never_enabled {
            Count::none(Missing::NeverRan)
        } else {
            count
        }
    }

    fn count(&self, at: usize, start: &Totals, end: &Totals) -> Count {
        let tally = match self.slots[at] {
            Slot::Absent | Slot::Stepped => return Count::none(Missing::Absent),
            Slot::Clock => return Count::between(start.clock, end.clock),
            Slot::Tally(tally) => tally,
        };
        let (mut counted, mut times) = (0_u64, Times::default());
        for part in &self.parts {
            let [start, end] =
                [start, end].map(|totals| part.group.sample(&totals.words[part.first_word..]));
            let Some(at) = tally
                .checked_sub(part.first_tally)
                .filter(|at| *at < end.values.len())
            else {
                continue;
            };
            let enabled = end.times.enabled.saturating_sub(start.times.enabled);
            let running = end
                .times
                .running
                .saturating_sub(start.times.running)
                .min(enabled);
            counted = counted.wrapping_add(end.values[at].wrapping_sub(start.values[at]));
            times.enabled = times.enabled.saturating_add(enabled);
            times.running = times.running.saturating_add(running);
        }
        Count::between(0, counted).timed(times, self.shortfall)
    }
}

/// Puts the enabled state back after a region, even one that panics.
struct Restore<'a> {
    meter: &'a mut Meter,
    disable: bool,
}

impl Restore<'_> {
    #[inline(always)]
    fn now(mut self) -> Result<(), Missing> {
        if mem::take(&mut self.disable) {
            self.meter.disable().map_err(|error| missing(&error))
        } else {
            Ok(())
        }
    }
}

impl Drop for Restore<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.disable {
            // While unwinding there is nobody to tell.
            let _ = self.meter.disable();
        }
    }
}

fn all_but_last(parts: &[Part]) -> &[Part] {
    parts.split_last().map_or(parts, |(_, others)| others)
}

#[cold]
fn missing(error: &Error) -> Missing {
    if error.kind() == ErrorKind::Forked {
        Missing::Forked
    } else {
        Missing::ReadFailed
    }
}

fn read_into(parts: &[Part], clock: Option<&Stopwatch>, totals: &mut Totals) -> Result<()> {
    for part in parts {
        part.group
            .read(&mut totals.words[part.first_word..])
            .map_err(|failure| part.group.error(failure))?;
    }
    totals.clock = clock.map_or(0, Stopwatch::read);
    Ok(())
}

/// Where the target is opened, and its pid if it is a whole process.
fn place(options: &Options, event: Event) -> Result<(Placement, Option<i32>)> {
    let target = options.target;
    // The kernel reads 0 as "this thread", and negative ids as "every thread".
    let task = |id| {
        i32::try_from(id)
            .ok()
            .filter(|id| *id > 0)
            .ok_or_else(|| Refusal::NoSuchProcess(target).of(event))
    };
    let (scope, whole_process) = match target {
        Target::ThisThread => (Scope::ThisThread, None),
        Target::ThisProcess => (Scope::ThisThread, Some(task(std::process::id())?)),
        Target::Thread(id) => (Scope::Thread(task(id)?), None),
        Target::Process(id) => (Scope::Thread(task(id)?), Some(task(id)?)),
        Target::Cpu(number) => {
            let number =
                i32::try_from(number).map_err(|_| Refusal::NoSuchCpu(target, None).of(event))?;
            (Scope::Cpu(number), None)
        }
    };
    let inherit = match (options.inherit, whole_process) {
        (true, _) => Inherit::ThreadsAndProcesses,
        (false, Some(_)) => Inherit::Threads,
        (false, None) => Inherit::Nothing,
    };
    Ok((
        Placement {
            target,
            scope,
            inherit,
            pinned: false,
            enable_on_exec: options.enable_on_exec,
        },
        whole_process,
    ))
}

/// Runs of hardware tallies that each fit the PMU, and then the software ones, which need no turns.
fn split_to_fit(plan: &Plan) -> Result<Vec<&[Tally]>> {
    let (mut hardware, software) = plan.split();
    let mut banks = Vec::new();
    while !hardware.is_empty() {
        let mut fitting = 0;
        while fitting < hardware.len() {
            match probe::check(&hardware[..=fitting]) {
                Ok(()) => fitting += 1,
                Err(error) if fitting > 0 && error.kind() == ErrorKind::TooManyEvents => break,
                Err(error) => return Err(error),
            }
        }
        let (bank, rest) = hardware.split_at(fitting);
        banks.push(bank);
        hardware = rest;
    }
    banks.push(software);
    Ok(banks)
}
