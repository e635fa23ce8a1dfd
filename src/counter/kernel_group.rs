//! Events that the kernel schedules, starts and reads as a unit.

use super::count::Times;
use super::refusal::{self, Refusal};
use super::topology::Cores;
use super::{Target, topdown};
use crate::cpu::CoreType;
use crate::error::{Error, Result};
use crate::event::{Braces, Encoding, Event};
use crate::sys::{Attributes, Constant, Errno, EventFd, Inherit, ProcessMark, Scope};

/// A read starts with the number of members and the two times.
pub(super) const HEADER_WORDS: usize = 3;

/// The kernel answers `ECHILD` while a task is halfway through inheriting or dropping the group.
const READ_ATTEMPTS: u32 = 10_000;

/// One figure that the kernel keeps: an event, or the difference of two.
#[derive(Clone, Copy, Debug)]
pub(super) struct PlannedEvent {
    pub event: Event,
    pub counted: Encoding,
    pub subtracted: Option<Encoding>,
    /// If the name means a different code on each type of core, those codes.
    pub by_core: &'static [Encoding],
    /// The types of core that can count it.
    pub cores: Cores,
    /// The PMU of the one that this copy is for.
    pub core_pmu: Option<u32>,
    /// The `{...}` that it was written in.
    pub braces: Option<Braces>,
}

impl PlannedEvent {
    pub const fn plain(event: Event, counted: Encoding) -> Self {
        Self {
            event,
            counted,
            subtracted: None,
            by_core: &[],
            cores: Cores::UNSPECIFIED,
            core_pmu: None,
            braces: None,
        }
    }

    pub fn is_hardware(&self) -> bool {
        self.counted.is_hardware()
    }

    /// What a fixed piece of user code always adds to it, if anything.
    pub fn constant(&self) -> Option<Constant> {
        if !self.counted.user || self.counted.kernel {
            None
        } else if self.counted.counts_same_as(Encoding::INSTRUCTIONS) {
            Some(Constant::Instructions)
        } else {
            self.counted
                .counts_same_as(Encoding::BRANCHES)
                .then_some(Constant::Branches)
        }
    }

    pub fn keeps_its_registers(&self) -> bool {
        self.counted.flags.pinned || self.counted.flags.exclusive
    }

    /// The copy for one type of core.
    pub fn on(&self, core: &CoreType) -> Self {
        let counted = self
            .encodings_by_core()
            .find(|encoding| encoding.pmu_number() == core.pmu_type);
        Self {
            counted: counted
                .or_else(|| self.counted.on_arm_core(core))
                .unwrap_or(self.counted),
            core_pmu: Some(core.pmu_type),
            ..*self
        }
    }

    pub fn encodings_by_core(&self) -> impl Iterator<Item = Encoding> {
        self.by_core.iter().copied().chain([self.counted])
    }

    /// What the kernel is asked for.
    pub fn encodings(&self) -> impl Iterator<Item = Encoding> {
        let placed =
            |encoding: Encoding| self.core_pmu.map_or(encoding, |pmu| encoding.on_core(pmu));
        [self.counted]
            .into_iter()
            .chain(self.subtracted)
            .map(placed)
    }
}

/// Where and how a group is opened.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placement {
    /// What the user asked for, of which `scope` may be one thread.
    pub target: Target,
    pub scope: Scope,
    pub inherit: Inherit,
    pub pinned: bool,
    pub exclusive: bool,
    pub user_reads: bool,
    pub enable_on_exec: bool,
}

impl Placement {
    pub const THIS_THREAD: Self = Self {
        target: Target::ThisThread,
        scope: Scope::ThisThread,
        inherit: Inherit::Nothing,
        pinned: false,
        exclusive: false,
        user_reads: false,
        enable_on_exec: false,
    };

    pub fn open(&self, encoding: Encoding, leader: Option<&EventFd>) -> Result<EventFd, Errno> {
        let attributes = Attributes {
            pmu_type: encoding.pmu_type,
            config: [
                encoding.config,
                encoding.config1,
                encoding.config2,
                encoding.config3,
            ],
            user: encoding.user,
            kernel: encoding.kernel,
            hypervisor: encoding.hypervisor,
            guest: !encoding.flags.exclude_guest,
            host: !encoding.flags.exclude_host,
            idle: !encoding.flags.exclude_idle,
            exclusive: self.exclusive,
            user_reads: self.user_reads,
            pinned: self.pinned,
            enable_on_exec: self.enable_on_exec,
            inherit: self.inherit,
        };
        match EventFd::open(&attributes, self.scope, leader) {
            // Apple's PMU cannot count in guests, nor can one that the host lends to its guests.
            Err(Errno(libc::EOPNOTSUPP))
                if encoding.is_hardware() && attributes.guest && attributes.host =>
            {
                let on_host = Attributes {
                    guest: false,
                    ..attributes
                };
                EventFd::open(&on_host, self.scope, leader)
            }
            opened => opened,
        }
    }

    /// Whether the event opens with no company but the leader that it may need.
    pub fn opens(&self, encoding: Encoding) -> bool {
        topdown::slots_for(encoding)
            .map(|slots| self.open(slots, None))
            .transpose()
            .is_ok_and(|leader| self.open(encoding, leader.as_ref()).is_ok())
    }

    /// An idle event that keeps a task's original events with that task, if they wait for an exec.
    ///
    /// When a child has inherited all of its parent's events, the kernel may swap the two sets at a
    /// context switch. The child's exec then uses up `enable_on_exec` on the originals, and no later
    /// child is counted. One event that is not inherited prevents the swap. It is a twin of the
    /// leader because, before Linux 6.2, hardware and software events were swapped separately.
    fn anchor(&self, leader: Encoding) -> Result<Option<EventFd>, Errno> {
        let idle = Self {
            scope: self.scope,
            ..Self::THIS_THREAD
        };
        (self.enable_on_exec && self.inherit != Inherit::Nothing)
            .then(|| idle.open(leader, None))
            .transpose()
    }
}

/// Why a read gave no values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReadFailure {
    /// A pinned group could not get its registers.
    OffThePmu,
    Malformed,
    Os(Errno),
}

#[derive(Debug)]
pub(super) struct KernelGroup {
    tallies: Vec<PlannedEvent>,
    /// The leader first. A tally that subtracts has two in a row.
    events: Vec<EventFd>,
    /// Where each of the tallies' events is in `events`. Empty unless `slots` may have to lead.
    places: Vec<usize>,
    /// Whether the kernel's answer is anything but one value for each tally, in order.
    needs_arranging: bool,
    _anchor: Option<EventFd>,
    process: ProcessMark,
}

impl Drop for KernelGroup {
    /// A forked child may keep the descriptors open, and with them the registers.
    fn drop(&mut self) {
        if !self.process.is_forked() {
            let _ = self.disable();
        }
    }
}

impl KernelGroup {
    /// Opens at least one tally, disabled.
    pub fn open(tallies: &[PlannedEvent], placement: Placement) -> Result<Self> {
        let process =
            ProcessMark::new().map_err(|errno| Refusal::Os(errno).of(tallies[0].event))?;
        let placement = Placement {
            pinned: placement.pinned || tallies.iter().any(|tally| tally.counted.flags.pinned),
            exclusive: tallies.iter().any(|tally| tally.counted.flags.exclusive),
            ..placement
        };
        let mut requests: Vec<(Event, Encoding)> = tallies
            .iter()
            .flat_map(|tally| tally.encodings().map(|encoding| (tally.event, encoding)))
            .collect();
        let places = match tallies.iter().any(topdown::may_be_metric) {
            true => topdown::put_slots_first(&mut requests)?,
            false => Vec::new(),
        };
        let (first, leader) = requests[0];
        let anchor = (placement.anchor(leader))
            .map_err(|errno| refusal::of_open(first, leader, placement, 0, errno))?;
        let mut events = Vec::new();
        for (event, encoding) in requests {
            match placement.open(encoding, events.first()) {
                Ok(opened) => events.push(opened),
                Err(errno) => {
                    let fitted = events.len();
                    // The diagnosis opens events of its own, and may need the descriptors.
                    drop((events, anchor));
                    return Err(refusal::of_open(event, encoding, placement, fitted, errno));
                }
            }
        }
        Ok(Self {
            tallies: tallies.to_vec(),
            needs_arranging: !places.is_empty() || tallies.len() != events.len(),
            events,
            places,
            _anchor: anchor,
            process,
        })
    }

    /// Opens tallies on this thread, never to be multiplexed.
    pub fn open_pinned(tallies: &[PlannedEvent]) -> Result<Self> {
        Self::open(
            tallies,
            Placement {
                pinned: true,
                ..Placement::THIS_THREAD
            },
        )
    }

    pub fn tallies(&self) -> &[PlannedEvent] {
        &self.tallies
    }

    pub fn events(&self) -> &[EventFd] {
        &self.events
    }

    /// Whether it has a topdown metric, whose register holds shares of `slots` and no count.
    pub fn has_topdown_metric(&self) -> bool {
        let mut encodings = self.tallies.iter().flat_map(PlannedEvent::encodings);
        !self.places.is_empty() && encodings.any(|it| topdown::slots_for(it).is_some())
    }

    /// The room that [`read`](Self::read) needs.
    #[inline]
    pub fn words(&self) -> usize {
        HEADER_WORDS + self.events.len()
    }

    #[inline]
    pub fn enable(&self) -> Result<(), Errno> {
        self.events[0].enable()
    }

    pub fn enabled(self) -> Result<Self> {
        self.enable()
            .map_err(|errno| self.error(ReadFailure::Os(errno)))?;
        Ok(self)
    }

    #[inline]
    pub fn disable(&self) -> Result<(), Errno> {
        self.events[0].disable()
    }

    /// Reads into the start of `buffer`, and leaves one value for each tally after the header.
    #[inline]
    pub fn read<'a>(&self, buffer: &'a mut [u64]) -> Result<Sample<'a>, ReadFailure> {
        let buffer = &mut buffer[..self.words()];
        let bytes = match self.events[0].read(buffer) {
            Ok(bytes) => bytes,
            Err(errno) => self.read_again(buffer, errno).map_err(ReadFailure::Os)?,
        };
        if bytes == 0 {
            return Err(ReadFailure::OffThePmu);
        }
        if bytes != size_of_val(buffer) || buffer[0] != self.events.len() as u64 {
            return Err(ReadFailure::Malformed);
        }
        if self.needs_arranging {
            self.arrange(&mut buffer[HEADER_WORDS..]);
        }
        Ok(self.sample(buffer))
    }

    /// What an earlier [`read`](Self::read) left in `buffer`.
    #[inline]
    pub fn sample<'a>(&self, buffer: &'a [u64]) -> Sample<'a> {
        let times = Times {
            enabled: buffer[1],
            running: buffer[2],
        };
        Sample {
            times,
            values: &buffer[HEADER_WORDS..][..self.tallies.len()],
        }
    }

    /// The last member's own enabled time, which is the leader's unless it was switched off alone.
    pub fn member_time_enabled(&self) -> Option<u64> {
        let mut answer = [0; 2];
        let bytes = self.events[1..].last()?.read(&mut answer).ok()?;
        let [_value, enabled] = answer;
        (bytes == size_of_val(&answer)).then_some(enabled)
    }

    #[cold]
    fn read_again(&self, buffer: &mut [u64], errno: Errno) -> Result<usize, Errno> {
        let mut outcome = Err(errno);
        for _ in 0..READ_ATTEMPTS {
            if !matches!(outcome, Err(Errno(libc::ECHILD | libc::EINTR))) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_micros(20));
            outcome = self.events[0].read(buffer);
        }
        outcome
    }

    fn arrange(&self, values: &mut [u64]) {
        let leader = values[0];
        for (to, &from) in self.places.iter().enumerate() {
            // Without a branch, so that the copies on a hybrid CPU take equally long to read.
            values[to] = std::hint::black_box([values[from], leader])[usize::from(from == 0)];
        }
        let mut from = 0;
        for (to, tally) in self.tallies.iter().enumerate() {
            let subtrahend = if tally.subtracted.is_some() {
                values[from + 1]
            } else {
                0
            };
            values[to] = values[from].wrapping_sub(subtrahend);
            from += 1 + usize::from(tally.subtracted.is_some());
        }
    }

    /// The error for a request that failed after the group was opened.
    #[cold]
    pub fn error(&self, failure: ReadFailure) -> Error {
        let event = self.tallies[0].event;
        match failure {
            ReadFailure::OffThePmu => refusal::of_full_pmu(&self.tallies),
            ReadFailure::Malformed => Refusal::MalformedRead.of(event),
            ReadFailure::Os(errno) => Refusal::Os(errno).of(event),
        }
    }
}

/// The totals of a group at one instant.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub times: Times,
    pub values: &'a [u64],
}
