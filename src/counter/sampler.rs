//! What `Reader` and `GroupReader` share: a path for each event, and the read that combines them.

use std::cell::Cell;

use super::builder::Options;
use super::kernel_group::{HEADER_WORDS, KernelGroup, Placement, ReadFailure, Tally};
use super::plan::{Notes, Plan, Slot, Wanted};
use super::refusal::Refusal;
use super::stepper::{self, Stepper};
use super::{Count, Fallback, ReadPath, probe};
use crate::cpu::Cpu;
use crate::sys::{
    self, Errno, Gap, Lane, MAX_VALUES, MapFailure, ProcessMark, Registers, Snapshot, Source,
    Stamp, Token,
};
use crate::{Event, Fence, Result};

/// Room for a read of the largest group, in which every event subtracts.
const BUFFER_WORDS: usize = HEADER_WORDS + 2 * MAX_VALUES;

/// Empty regions measured at open. The first few warm the code up, and any may be interrupted.
const CALIBRATION_ROUNDS: usize = 16;
const CALIBRATION_ATTEMPTS: usize = 128;

/// How one event is found in a reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Column {
    pub path: ReadPath,
    /// Its place among the values.
    pub position: usize,
    pub on_pmu: bool,
    /// Whether the reader always adds the same to it, so that this can be taken off.
    pub correctable: bool,
}

impl Column {
    pub fn correction(&self, overhead: Count) -> u64 {
        overhead.value().filter(|_| self.correctable).unwrap_or(0)
    }
}

/// Produces the hardware values, then the software ones, then the clock.
pub(super) struct Sampler {
    pub events: Vec<Event>,
    pub columns: Vec<Column>,
    pub notes: Notes,
    pub fence: Option<Fence>,
    pub stepper: Option<Stepper>,
    hardware: Option<Hardware>,
    software: Option<KernelGroup>,
    has_clock: bool,
    process: ProcessMark,
    /// Unused with registers, which keep their own.
    token: Cell<Token>,
    /// What the hardware counted while the other values were being read.
    skipped: [Cell<u64>; MAX_VALUES],
}

struct Hardware {
    registers: Result<Registers, Fallback>,
    group: KernelGroup,
    /// The group's missed time at the last `read(2)`, and what it means if that grows.
    missed: Cell<u64>,
    shortfall: Gap,
}

impl Sampler {
    pub fn open(wanted: &[Wanted], options: &Options) -> Result<Self> {
        if let Some(excess) = wanted.get(MAX_VALUES) {
            return Err(Refusal::TooManyForReader {
                asked: wanted.len(),
                limit: MAX_VALUES,
            }
            .of(excess.event));
        }
        let plan = Plan::new(wanted, options, Placement::THIS_THREAD)?;
        let (hardware_tallies, software_tallies) = plan.split();
        let token = Token::for_new_reader();
        let fence = choose_fence(options.fence, &plan.cpu)
            .ok_or_else(|| Refusal::NoSuchFence(options.fence).of(plan.events[0]))?;
        let hardware = match hardware_tallies {
            [] => None,
            tallies => Some(Hardware::open(tallies, &plan.cpu, fence, token)?),
        };
        let software = match software_tallies {
            [] => None,
            tallies => Some(KernelGroup::open(tallies, Placement::THIS_THREAD).and_then(enabled)?),
        };

        let hardware_path = hardware.as_ref().map_or(ReadPath::Absent, Hardware::path);
        let column_of = |slot: &Slot| match *slot {
            Slot::Absent => Column {
                path: ReadPath::Absent,
                position: 0,
                on_pmu: false,
                correctable: false,
            },
            Slot::Clock => Column {
                path: ReadPath::Clock,
                position: plan.tallies.len(),
                on_pmu: false,
                correctable: false,
            },
            Slot::Stepped => Column {
                path: ReadPath::Stepped,
                position: 0,
                on_pmu: false,
                correctable: true,
            },
            Slot::Tally(position) => {
                let on_pmu = position < hardware_tallies.len();
                let path = if on_pmu {
                    hardware_path
                } else {
                    ReadPath::Syscall(Fallback::SoftwareEvent)
                };
                Column {
                    path,
                    position,
                    on_pmu,
                    correctable: plan.tallies[position].constant().is_some(),
                }
            }
        };
        let columns: Vec<Column> = plan.slots.iter().map(column_of).collect();
        for (column, event) in columns.iter().zip(&plan.events) {
            if let (ReadPath::Syscall(reason), true) = (column.path, options.require_rdpmc) {
                return Err(Refusal::NeedsSyscall(reason).of(*event));
            }
        }
        Ok(Self {
            stepper: plan.slots.contains(&Slot::Stepped).then(|| Stepper {
                limit: options.step_limit.unwrap_or(stepper::DEFAULT_LIMIT),
            }),
            has_clock: plan.slots.contains(&Slot::Clock),
            fence: (hardware_path == ReadPath::Rdpmc).then_some(fence),
            events: plan.events,
            notes: plan.notes,
            process: plan.process,
            columns,
            hardware,
            software,
            token: Cell::new(token),
            skipped: Default::default(),
        })
    }

    /// The least of each event's counts over several calls of `measure_nothing`.
    pub fn calibrate(&self, mut measure_nothing: impl FnMut(&mut [Count])) -> Result<Vec<Count>> {
        let mut least = vec![Count::none(super::Missing::Absent); self.columns.len()];
        let mut counts = least.clone();
        // Stepping is slow, and nothing disturbs it.
        let rounds = if self.stepper.is_some() {
            2
        } else {
            CALIBRATION_ROUNDS
        };
        for round in 1..=CALIBRATION_ATTEMPTS {
            measure_nothing(&mut counts);
            least
                .iter_mut()
                .zip(&counts)
                .for_each(|(least, count)| *least = count.least(*least));
            let lacking = (0..least.len()).find(|at| {
                least[*at].value().is_none() && self.columns[*at].path != ReadPath::Absent
            });
            match lacking.and_then(|at| Some((self.events[at], least[at].missing()?))) {
                None if round >= rounds => break,
                Some((event, reason)) if round == CALIBRATION_ATTEMPTS => {
                    return Err(Refusal::Uncalibrated(reason).of(event));
                }
                _ => {}
            }
        }
        Ok(least)
    }

    /// Appends the software values and the clock.
    fn read_others<Tag>(&self, snapshot: &mut Snapshot<Tag>) {
        if let Some(group) = &self.software {
            match group.read(&mut [0; BUFFER_WORDS]) {
                Ok(sample) => sample.values.iter().for_each(|value| snapshot.push(*value)),
                Err(_) => snapshot.token = snapshot.token.failed(Gap::ReadFailed),
            }
        }
        if self.has_clock {
            snapshot.push(sys::monotonic_nanos());
        }
    }

    fn has_others(&self) -> bool {
        self.software.is_some() || self.has_clock
    }
}

impl Source for Sampler {
    fn registers_alone(&self) -> Option<&Registers> {
        self.hardware
            .as_ref()?
            .registers
            .as_ref()
            .ok()
            .filter(|_| !self.has_others())
    }

    #[inline]
    fn read_first(&self) -> Stamp {
        if self.has_clock && !self.process.is_forked() {
            return Stamp {
                value: sys::monotonic_nanos(),
                token: self.token.get(),
            };
        }
        if self.stepper.is_some() && !self.process.is_forked() {
            return Stepper::read(self.token.get());
        }
        let snapshot = self.read_all(&());
        match snapshot.values().first() {
            Some(&value) => Stamp {
                value,
                token: snapshot.token,
            },
            None if snapshot.token.is_counting() => Stamp {
                value: 0,
                token: snapshot.token.failed(Gap::Absent),
            },
            None => Stamp {
                value: 0,
                token: snapshot.token,
            },
        }
    }

    /// The hardware is read on both sides of the other values, and what it counted in between is
    /// left out of all later readings. So system calls and the clock, whose length varies, are
    /// outside every hardware bracket, whether this reading starts a region or ends it.
    fn read_all<Tag>(&self, tag: &'static Tag) -> Snapshot<Tag> {
        if self.process.is_forked() {
            return Snapshot::new(tag, Token::FORKED);
        }
        let Some(hardware) = &self.hardware else {
            let mut snapshot = Snapshot::new(tag, self.token.get());
            self.read_others(&mut snapshot);
            return snapshot;
        };
        let before = hardware.read(&self.token);
        let mut snapshot = Snapshot::new(tag, before.token);
        for (at, skipped) in self.skipped[..hardware.group.tallies().len()]
            .iter()
            .enumerate()
        {
            snapshot.push(
                before
                    .values()
                    .get(at)
                    .map_or(0, |value| value.wrapping_sub(skipped.get())),
            );
        }
        if self.has_others() {
            self.read_others(&mut snapshot);
            if before.token.is_counting() {
                let after = hardware.read(&self.token);
                for ((skipped, before), after) in
                    self.skipped.iter().zip(before.values()).zip(after.values())
                {
                    skipped.set(skipped.get().wrapping_add(after.wrapping_sub(*before)));
                }
            }
        }
        snapshot
    }
}

impl Hardware {
    fn open(tallies: &[Tally], cpu: &Cpu, fence: Fence, token: Token) -> Result<Self> {
        probe::check(tallies)?;
        let group = KernelGroup::open_pinned(tallies)?;
        let mut registers = if cpu.is_hybrid() {
            Err(Fallback::HybridCpu)
        } else if tallies[1..].iter().any(|tally| tally.subtracted.is_some()) {
            Err(Fallback::SeveralSubtractions)
        } else {
            map_registers(&group, fence, token)?
        };
        let group = enabled(group)?;
        if registers
            .as_ref()
            .is_ok_and(|registers| !registers.are_offered())
        {
            // A group that is on the PMU but shows no register may not be read from user space.
            group
                .read(&mut [0; BUFFER_WORDS])
                .map_err(|failure| group.error(failure))?;
            registers = Err(Fallback::UserReadsOff);
        }
        let shortfall = if cpu.is_hybrid() {
            Gap::OtherCoreType
        } else {
            Gap::Lost
        };
        Ok(Self {
            registers,
            group,
            missed: Cell::new(0),
            shortfall,
        })
    }

    fn path(&self) -> ReadPath {
        self.registers
            .as_ref()
            .map_or_else(|reason| ReadPath::Syscall(*reason), |_| ReadPath::Rdpmc)
    }

    #[inline]
    fn read(&self, token: &Cell<Token>) -> Snapshot<()> {
        match &self.registers {
            Ok(registers) => registers.read(),
            Err(_) => self.read_through_kernel(token),
        }
    }

    fn read_through_kernel(&self, token: &Cell<Token>) -> Snapshot<()> {
        match self.group.read(&mut [0; BUFFER_WORDS]) {
            Ok(sample) => {
                // Without a branch: this read may start a region, which would count the longer way.
                let fell_short =
                    self.missed.replace(sample.times.missed()) != sample.times.missed();
                let tokens = [token.get(), token.get().renewed(self.shortfall)];
                token.set(std::hint::black_box(tokens)[usize::from(fell_short)]);
                let mut snapshot = Snapshot::new(&(), token.get());
                sample.values.iter().for_each(|value| snapshot.push(*value));
                snapshot
            }
            Err(ReadFailure::OffThePmu) => {
                // If this fails, the next read finds that and tries once more.
                let _ = self.group.enable();
                token.set(token.get().renewed(Gap::Lost));
                Snapshot::new(&(), token.get().failed(Gap::Lost))
            }
            Err(ReadFailure::Malformed | ReadFailure::Os(_)) => {
                token.set(token.get().renewed(Gap::ReadFailed));
                Snapshot::new(&(), token.get().failed(Gap::ReadFailed))
            }
        }
    }
}

/// Only the group's first tally may subtract.
fn map_registers(
    group: &KernelGroup,
    fence: Fence,
    token: Token,
) -> Result<Result<Registers, Fallback>> {
    let tallies = group.tallies();
    let mut events: Vec<_> = group.events().iter().collect();
    let subtrahend = tallies[0].subtracted.map(|_| events.remove(1));
    let lanes: Vec<Lane<'_>> = events
        .into_iter()
        .zip(tallies)
        .map(|(event, tally)| Lane {
            event,
            constant: tally.constant(),
        })
        .collect();
    match Registers::map(&lanes, subtrahend, fence, token) {
        Ok(registers) => Ok(Ok(registers)),
        Err(MapFailure::Architecture) => Ok(Err(Fallback::Architecture)),
        Err(MapFailure::NotOffered) => Ok(Err(Fallback::UserReadsOff)),
        Err(MapFailure::Os(errno @ Errno(libc::EPERM | libc::EAGAIN))) => {
            Err(Refusal::LockedMemory(errno).of(tallies[0].event))
        }
        Err(MapFailure::Os(errno)) => Err(Refusal::Os(errno).of(tallies[0].event)),
    }
}

fn enabled(group: KernelGroup) -> Result<KernelGroup> {
    group
        .enable()
        .map_err(|errno| group.error(ReadFailure::Os(errno)))?;
    Ok(group)
}

/// `None` if the CPU lacks the fence that was asked for.
fn choose_fence(asked: Fence, cpu: &Cpu) -> Option<Fence> {
    match asked {
        Fence::None => Some(asked),
        Fence::Auto if !cfg!(has_cpuid) => Some(Fence::None),
        _ if !cfg!(has_cpuid) => None,
        Fence::Auto if cpu.has_serialize() => Some(Fence::Serialize),
        // `cpuid` traps to the hypervisor, which takes about a microsecond.
        Fence::Auto if cpu.is_guest() => Some(Fence::Mfence),
        Fence::Auto => Some(Fence::Cpuid),
        Fence::Serialize => cpu.has_serialize().then_some(asked),
        Fence::Cpuid | Fence::Mfence | Fence::Lfence => Some(asked),
    }
}
