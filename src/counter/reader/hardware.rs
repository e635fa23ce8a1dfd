//! A reader's hardware events: one pinned group, read from registers or through the kernel.

use std::cell::{Cell, RefCell};
use std::hint::black_box;

use crate::counter::count::{Fallback, ReadPath};
use crate::counter::perf::{
    BUFFER_WORDS, Cores, HybridGroup, KernelGroup, Placement, PlannedEvent, ReadFailure,
    StallDetector, Topology, probe,
};
use crate::counter::refusal::{Conflict, Refusal};
use crate::cpu::CoreType;
use crate::cpu::Cpu;
use crate::error::Result;
use crate::sys::{Epoch, Fence, MapFailure, Member, Missing, PmuRegisters, Snapshot};

pub(super) struct HardwareGroup {
    pub registers: Result<PmuRegisters, Fallback>,
    pub group: HybridGroup,
    /// This is not on the stack, where the number of instructions that clear it would depend on its
    /// alignment. The reader's cost would then differ from the calibration.
    buffer: RefCell<[u64; 2 * BUFFER_WORDS]>,
    stall_detector: StallDetector,
    /// The group's missed time at the last `read(2)`.
    missed: Cell<u64>,
    /// The reason to give if `missed` grows. It is `None` for copies on every type of core: each
    /// misses time as a matter of course, and a real loss makes the read fail.
    shortfall: Option<Missing>,
    /// A type of core that counts the events, if others do not.
    pub home: Option<CoreType>,
}

impl HardwareGroup {
    pub fn open(
        members: &[PlannedEvent],
        topology: &Topology,
        fence: Fence,
        epoch: Epoch,
    ) -> Result<Self> {
        let cores = (members.iter()).fold(members[0].cores, |cores, it| cores.and(it.cores));
        if cores == Cores::UNSPECIFIED && members.iter().all(|planned| planned.cores != cores) {
            return Err(Refusal::Conflict(Conflict::NoCommonCoreType).of(members[0].event));
        }
        probe::check(members, topology)?;
        let placement = Placement {
            user_reads: !topology.migrates,
            ..Placement::PINNED
        };
        let group = HybridGroup::open(members, cores, topology, placement)?;
        let mut registers = match group.alone().filter(|_| !topology.migrates) {
            None => Err(Fallback::HybridCpu),
            Some(_)
                if members[1..]
                    .iter()
                    .any(|planned| planned.subtracted.is_some()) =>
            {
                Err(Fallback::SeveralSubtractions)
            }
            Some(group) if group.has_topdown_metric() => Err(Fallback::TopdownMetric),
            Some(group) => map_registers(group, fence, epoch)?,
        };
        (group.enable()).map_err(|errno| group.inner.error(errno))?;
        if registers.as_ref().is_ok_and(|it| !it.are_offered()) {
            // If this read succeeds, the group is on the PMU, so user-space reads must be off.
            (group.read(&mut [0; BUFFER_WORDS])).map_err(|it| group.inner.error(it))?;
            registers = Err(Fallback::UserReadsOff);
        }
        let mut homes = topology.types_in(cores).chain(&topology.types);
        let (shortfall, home) = match topology.is_covered_by(cores) {
            true => (group.alone().map(|_| Missing::Lost), None),
            false => (Some(Missing::OtherCoreType), homes.next().cloned()),
        };
        Ok(Self {
            registers,
            group,
            buffer: RefCell::new([0; 2 * BUFFER_WORDS]),
            stall_detector: StallDetector::default(),
            missed: Cell::new(0),
            shortfall,
            home,
        })
    }

    pub fn path(&self) -> ReadPath {
        self.registers
            .as_ref()
            .map_or_else(|reason| ReadPath::Syscall(*reason), |_| ReadPath::Rdpmc)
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
            return Snapshot::new(&(), epoch.get().failed(Missing::ReadFailed));
        };
        let gap = match self.group.read(&mut *buffer) {
            Ok(true) => {
                let group = &self.group.inner;
                let totals = group.sample(&*buffer);
                if self
                    .stall_detector
                    .has_stopped(group, totals.times.enabled, totals.values[0])
                {
                    return failure(epoch, Missing::SwitchedOff);
                }
                if let Some(shortfall) = self.shortfall {
                    // If the missed time grew, start a new epoch. There is no branch because this
                    // read may start a region, whose count must not depend on the outcome.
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
            Ok(false) => Missing::Unsettled,
            Err(ReadFailure::OffThePmu) => {
                // If this fails, the next read finds that and tries once more.
                let _ = self.group.enable();
                Missing::Lost
            }
            Err(ReadFailure::Malformed | ReadFailure::Os(_)) => Missing::ReadFailed,
        };
        failure(epoch, gap)
    }
}

/// Returns a reading with no value, and starts a new epoch so that no region can span it.
fn failure(epoch: &Cell<Epoch>, gap: Missing) -> Snapshot<()> {
    epoch.set(epoch.get().renewed(gap));
    Snapshot::new(&(), epoch.get().failed(gap))
}

/// Only the group's first event may subtract.
fn map_registers(
    group: &KernelGroup,
    fence: Fence,
    epoch: Epoch,
) -> Result<Result<PmuRegisters, Fallback>> {
    let members = &group.members;
    let mut events: Vec<_> = group.descriptors.iter().collect();
    let subtrahend = members[0].subtracted.map(|_| events.remove(1));
    let to_map: Vec<Member<'_>> = events
        .into_iter()
        .zip(members)
        .map(|(event, planned)| Member {
            event,
            constant: planned.constant(),
        })
        .collect();
    let refusal = match PmuRegisters::map(&to_map, subtrahend, fence, epoch) {
        Ok(registers) => return Ok(Ok(registers)),
        Err(MapFailure::Architecture) => return Ok(Err(Fallback::Architecture)),
        Err(MapFailure::NotOffered) => return Ok(Err(Fallback::UserReadsOff)),
        Err(MapFailure::Os(errno)) => match errno.0 {
            libc::EPERM | libc::EAGAIN => Refusal::LockedMemory(errno),
            // The registers' state needs a page that is wiped on fork.
            libc::EINVAL => Refusal::NoPerfEvents(errno),
            _ => Refusal::Os(errno),
        },
    };
    Err(refusal.of(members[0].event))
}

/// The instruction that precedes a read of the registers. `None` if the CPU lacks the fence that was asked for.
pub(crate) fn choose_fence(asked: Fence, cpu: &Cpu) -> Option<Fence> {
    match asked {
        Fence::None => Some(asked),
        Fence::Auto | Fence::Isb if cfg!(linux_aarch64) => Some(Fence::Isb),
        Fence::Isb => None,
        Fence::Auto if !cfg!(has_cpuid) => Some(Fence::None),
        _ if !cfg!(has_cpuid) => None,
        Fence::Auto if cpu.has_serialize => Some(Fence::Serialize),
        // `cpuid` traps to the hypervisor, which takes about a microsecond.
        Fence::Auto if cpu.is_guest => Some(Fence::Mfence),
        Fence::Auto => Some(Fence::Cpuid),
        Fence::Serialize => cpu.has_serialize.then_some(asked),
        Fence::Cpuid | Fence::Mfence | Fence::Lfence => Some(asked),
    }
}
