//! Events that the kernel schedules, starts and reads as a unit.

use super::diagnosis;
use super::placement::Placement;
use super::planned_event::PlannedEvent;
use super::topdown;
use crate::counter::count::Times;
use crate::counter::refusal::Refusal;
use crate::error::{Error, Result};
use crate::event::{Encoding, Event};
use crate::sys::Modifiers;
use crate::sys::{Errno, EventFd, MAX_VALUES, ProcessMark};

/// A read starts with the number of members and the two times.
pub(crate) const HEADER_WORDS: usize = 3;

/// Room for a read of a reader's largest group, in which every event subtracts.
pub(crate) const BUFFER_WORDS: usize = HEADER_WORDS + 2 * MAX_VALUES;

/// The kernel answers `ECHILD` while a task is halfway through inheriting or dropping the group.
const READ_ATTEMPTS: u32 = 10_000;

/// Why a read gave no values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadFailure {
    /// A pinned group could not get its registers.
    OffThePmu,
    Malformed,
    Os(Errno),
}

impl From<Errno> for ReadFailure {
    fn from(errno: Errno) -> Self {
        Self::Os(errno)
    }
}

#[derive(Debug)]
pub(crate) struct KernelGroup {
    pub members: Vec<PlannedEvent>,
    /// The leader comes first. A member that subtracts has two descriptors in a row.
    pub descriptors: Vec<EventFd>,
    /// Where each descriptor went when `slots` was moved to the front. Empty if there was no need.
    places: Vec<usize>,
    /// Whether the kernel's values must be reordered or subtracted to give one for each member.
    needs_arranging: bool,
    _anchor: Option<EventFd>,
    process: ProcessMark,
}

impl Drop for KernelGroup {
    /// Closing is not enough to free the registers, as a forked child may hold the descriptors.
    fn drop(&mut self) {
        if !self.process.is_forked() {
            let _ = self.disable();
        }
    }
}

impl KernelGroup {
    /// Opens the group, disabled. It must have at least one member.
    pub fn open(members: &[PlannedEvent], mut placement: Placement) -> Result<Self> {
        let process =
            ProcessMark::new().map_err(|errno| Refusal::Os(errno).of(members[0].event))?;
        for PlannedEvent { counted, .. } in members {
            let wish = counted.modifiers.among(Modifiers::OF_LEADER);
            placement.of_leader = placement.of_leader.with(wish);
        }
        let mut requests: Vec<(Event, Encoding)> = (members.iter())
            .flat_map(|it| it.encodings().map(|encoding| (it.event, encoding)))
            .collect();
        let places = match members.iter().any(topdown::may_be_metric) {
            true => topdown::put_slots_first(&mut requests)?,
            false => Vec::new(),
        };
        let (first, leader) = requests[0];
        let anchor = (placement.anchor(leader))
            .map_err(|errno| diagnosis::of_open(first, leader, placement, 0, errno))?;
        let mut descriptors = Vec::new();
        for (event, encoding) in requests {
            match placement.open(encoding, descriptors.first()) {
                Ok(opened) => descriptors.push(opened),
                Err(errno) => {
                    let fitted = descriptors.len();
                    // The diagnosis opens events of its own, and may need the descriptors.
                    drop((descriptors, anchor));
                    return Err(diagnosis::of_open(
                        event, encoding, placement, fitted, errno,
                    ));
                }
            }
        }
        Ok(Self {
            members: members.to_vec(),
            needs_arranging: !places.is_empty() || members.len() != descriptors.len(),
            descriptors,
            places,
            _anchor: anchor,
            process,
        })
    }

    /// Opens events on this thread, never to be multiplexed.
    pub fn open_pinned(members: &[PlannedEvent]) -> Result<Self> {
        Self::open(members, Placement::PINNED)
    }

    /// Whether it has a topdown metric, whose register holds shares of `slots` and no count.
    pub fn has_topdown_metric(&self) -> bool {
        let mut encodings = self.members.iter().flat_map(PlannedEvent::encodings);
        !self.places.is_empty() && encodings.any(|it| topdown::slots_for(it).is_some())
    }

    /// How many words of buffer [`read`](Self::read) needs.
    #[inline]
    pub fn words(&self) -> usize {
        HEADER_WORDS + self.descriptors.len()
    }

    #[inline]
    pub fn enable(&self) -> Result<(), Errno> {
        self.descriptors[0].enable()
    }

    pub fn enabled(self) -> Result<Self> {
        self.enable().map_err(|errno| self.error(errno))?;
        Ok(self)
    }

    #[inline]
    pub fn disable(&self) -> Result<(), Errno> {
        self.descriptors[0].disable()
    }

    /// Reads into the start of `buffer`, and leaves one value for each member after the header.
    #[inline(always)]
    pub fn read<'a>(&self, buffer: &'a mut [u64]) -> Result<GroupRead<'a>, ReadFailure> {
        let buffer = &mut buffer[..self.words()];
        let bytes = match self.descriptors[0].read(buffer) {
            Ok(bytes) => bytes,
            Err(errno) => self.read_again(buffer, errno)?,
        };
        if bytes == 0 {
            return Err(ReadFailure::OffThePmu);
        }
        if bytes != size_of_val(buffer) || buffer[0] != self.descriptors.len() as u64 {
            return Err(ReadFailure::Malformed);
        }
        if self.needs_arranging {
            self.arrange(&mut buffer[HEADER_WORDS..]);
        }
        Ok(self.sample(buffer))
    }

    /// What an earlier [`read`](Self::read) left in `buffer`.
    #[inline]
    pub fn sample<'a>(&self, buffer: &'a [u64]) -> GroupRead<'a> {
        let times = Times {
            enabled: buffer[1],
            running: buffer[2],
        };
        GroupRead {
            times,
            values: &buffer[HEADER_WORDS..][..self.members.len()],
        }
    }

    /// The last member's own enabled time, which is the leader's unless it was switched off alone.
    pub fn member_time_enabled(&self) -> Option<u64> {
        let mut answer = [0; 2];
        let bytes = self.descriptors[1..].last()?.read(&mut answer).ok()?;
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
            outcome = self.descriptors[0].read(buffer);
        }
        outcome
    }

    #[inline(never)]
    fn arrange(&self, values: &mut [u64]) {
        let leader = values[0];
        for (to, &from) in self.places.iter().enumerate() {
            // Without a branch, so that the copies on a hybrid CPU take equally long to read.
            values[to] = std::hint::black_box([values[from], leader])[usize::from(from == 0)];
        }
        let mut from = 0;
        for (to, planned) in self.members.iter().enumerate() {
            let subtrahend = planned.subtracted.map_or(0, |_| values[from + 1]);
            values[to] = values[from].wrapping_sub(subtrahend);
            from += 1 + usize::from(planned.subtracted.is_some());
        }
    }

    /// The error for a request that failed after the group was opened.
    #[cold]
    pub fn error(&self, failure: impl Into<ReadFailure>) -> Error {
        let event = self.members[0].event;
        match failure.into() {
            ReadFailure::OffThePmu => diagnosis::of_full_pmu(&self.members),
            ReadFailure::Malformed => Refusal::MalformedRead.of(event),
            ReadFailure::Os(errno) => Refusal::Os(errno).of(event),
        }
    }
}

/// The totals of a group at one instant.
#[derive(Clone, Copy)]
pub(crate) struct GroupRead<'a> {
    pub times: Times,
    pub values: &'a [u64],
}
