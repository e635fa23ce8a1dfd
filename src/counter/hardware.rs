//! A reader's hardware events: one pinned group, read from registers or through the kernel.

use std::cell::{Cell, RefCell};
use std::hint::black_box;

use super::confinement::Confinement;
use super::hybrid_group::HybridGroup;
use super::kernel_group::{KernelGroup, Placement, PlannedEvent, ReadFailure};
use super::reader_core::BUFFER_WORDS;
use super::refusal::{Conflict, Refusal};
use super::stall_detector::StallDetector;
use super::topology::{Cores, Topology};
use super::{Fallback, ReadPath, probe};
use crate::cpu::CoreType;
use crate::error::Result;
use crate::sys::{Epoch, Errno, Fence, Gap, Lane, MapFailure, Registers, Snapshot};

pub(super) struct Hardware {
    registers: Result<Registers, Fallback>,
    spread: HybridGroup,
    /// Not on the stack: clearing it there takes more or fewer instructions with the caller's depth,
    /// so the calibration would not hold.
    buffer: RefCell<[u64; 2 * BUFFER_WORDS]>,
    pulse: StallDetector,
    /// The group's missed time at the last `read(2)`.
    missed: Cell<u64>,
    /// What it means if that grows. The copies of a group that covers every type of core cannot
    /// miss anything without falling off the PMU.
    shortfall: Option<Gap>,
    /// A type of core that counts the events, if others do not.
    home: Option<CoreType>,
}

impl Hardware {
    pub fn open(
        tallies: &[PlannedEvent],
        topology: &Topology,
        fence: Fence,
        epoch: Epoch,
    ) -> Result<Self> {
        let cores = tallies
            .iter()
            .fold(tallies[0].cores, |cores, tally| cores.and(tally.cores));
        if cores == Cores::UNSPECIFIED && tallies.iter().all(|tally| tally.cores != cores) {
            return Err(Refusal::Conflict(Conflict::NoCommonCoreType).of(tallies[0].event));
        }
        probe::check(tallies, topology)?;
        let spread = HybridGroup::open(
            tallies,
            cores,
            topology,
            Placement {
                pinned: true,
                user_reads: !topology.migrates,
                ..Placement::THIS_THREAD
            },
        )?;
        let mut registers = match spread.alone().filter(|_| !topology.migrates) {
            None => Err(Fallback::HybridCpu),
            Some(_) if tallies[1..].iter().any(|tally| tally.subtracted.is_some()) => {
                Err(Fallback::SeveralSubtractions)
            }
            Some(group) if group.has_topdown_metric() => Err(Fallback::TopdownMetric),
            Some(group) => map_registers(group, fence, epoch)?,
        };
        spread
            .enable()
            .map_err(|errno| spread.error(ReadFailure::Os(errno)))?;
        if registers
            .as_ref()
            .is_ok_and(|registers| !registers.are_offered())
        {
            // A group that is on the PMU but shows no register may not be read from user space.
            spread
                .read(&mut [0; BUFFER_WORDS])
                .map_err(|failure| spread.error(failure))?;
            registers = Err(Fallback::UserReadsOff);
        }
        let (shortfall, home) = match topology.is_covered_by(cores) {
            true => (spread.alone().map(|_| Gap::Lost), None),
            false => (
                Some(Gap::OtherCoreType),
                topology
                    .types_in(cores)
                    .chain(topology.types())
                    .next()
                    .cloned(),
            ),
        };
        Ok(Self {
            registers,
            spread,
            buffer: RefCell::new([0; 2 * BUFFER_WORDS]),
            pulse: StallDetector::default(),
            missed: Cell::new(0),
            shortfall,
            home,
        })
    }

    pub fn len(&self) -> usize {
        self.spread.tallies().len()
    }

    pub fn registers(&self) -> Option<&Registers> {
        self.registers.as_ref().ok()
    }

    pub fn path(&self) -> ReadPath {
        self.registers
            .as_ref()
            .map_or_else(|reason| ReadPath::Syscall(*reason), |_| ReadPath::Rdpmc)
    }

    pub fn go_where_it_counts(&self) -> Option<Confinement> {
        self.home.as_ref().and_then(Confinement::to)
    }

    #[inline]
    pub fn read(&self, epoch: &Cell<Epoch>) -> Snapshot<()> {
        match &self.registers {
            Ok(registers) => registers.read(),
            Err(_) => self.read_through_kernel(epoch),
        }
    }

    fn read_through_kernel(&self, epoch: &Cell<Epoch>) -> Snapshot<()> {
        // A signal handler may have interrupted another read.
        let Ok(mut buffer) = self.buffer.try_borrow_mut() else {
            return Snapshot::new(&(), epoch.get().failed(Gap::ReadFailed));
        };
        let gap = match self.spread.read(&mut *buffer) {
            Ok(true) => {
                let totals = self.spread.totals(&*buffer);
                let group = self.spread.inner();
                if (self.pulse).has_stopped(group, totals.times.enabled, totals.values[0]) {
                    return failure(epoch, Gap::SwitchedOff);
                }
                if let Some(shortfall) = self.shortfall {
                    // Without a branch: this read may start a region, which would count the longer way.
                    let missed = totals.times.missed();
                    let fell_short = self.missed.replace(missed) != missed;
                    epoch.set(
                        black_box([epoch.get(), epoch.get().renewed(shortfall)])
                            [usize::from(fell_short)],
                    );
                }
                let mut snapshot = Snapshot::new(&(), epoch.get());
                totals.values.iter().for_each(|value| snapshot.push(*value));
                return snapshot;
            }
            Ok(false) => Gap::Unsettled,
            Err(ReadFailure::OffThePmu) => {
                // If this fails, the next read finds that and tries once more.
                let _ = self.spread.enable();
                Gap::Lost
            }
            Err(ReadFailure::Malformed | ReadFailure::Os(_)) => Gap::ReadFailed,
        };
        failure(epoch, gap)
    }
}

/// A reading with no value. No later one can be compared with an earlier.
fn failure(epoch: &Cell<Epoch>, gap: Gap) -> Snapshot<()> {
    epoch.set(epoch.get().renewed(gap));
    Snapshot::new(&(), epoch.get().failed(gap))
}

/// Only the group's first tally may subtract.
fn map_registers(
    group: &KernelGroup,
    fence: Fence,
    epoch: Epoch,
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
    match Registers::map(&lanes, subtrahend, fence, epoch) {
        Ok(registers) => Ok(Ok(registers)),
        Err(MapFailure::Architecture) => Ok(Err(Fallback::Architecture)),
        Err(MapFailure::NotOffered) => Ok(Err(Fallback::UserReadsOff)),
        Err(MapFailure::Os(errno @ Errno(libc::EPERM | libc::EAGAIN))) => {
            Err(Refusal::LockedMemory(errno).of(tallies[0].event))
        }
        // The registers' state needs a page that is wiped on fork.
        Err(MapFailure::Os(errno @ Errno(libc::EINVAL))) => {
            Err(Refusal::NoPerfEvents(errno).of(tallies[0].event))
        }
        Err(MapFailure::Os(errno)) => Err(Refusal::Os(errno).of(tallies[0].event)),
    }
}
