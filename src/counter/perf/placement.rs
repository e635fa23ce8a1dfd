//! Which task or CPU an event is opened on, and with which attributes.

use crate::counter::refusal::Refusal;
use crate::counter::request::{Options, Target};
use crate::error::Result;
use crate::event::{Encoding, Event, Pmu};
use crate::sys::Modifiers;
use crate::sys::{Attributes, Errno, EventFd, Inherit, PerfTarget};

/// A software event that counts nothing, and opens wherever perf events work at all.
pub(crate) const DUMMY: Encoding = Encoding {
    pmu: Pmu::Software,
    pmu_type: 1,
    config: [9, 0, 0, 0],
    ..Encoding::INSTRUCTIONS
};

/// Where and how a group is opened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    /// What the user asked for, of which `scope` may be one thread.
    pub target: Target,
    pub scope: PerfTarget,
    pub inherit: Inherit,
    /// Whether the group is pinned or exclusive. It takes the place of each event's own wish.
    pub of_leader: Modifiers,
    pub user_reads: bool,
    pub enable_on_exec: bool,
}

impl Placement {
    pub const THIS_THREAD: Self = Self {
        target: Target::ThisThread,
        scope: PerfTarget::ThisThread,
        inherit: Inherit::Nothing,
        of_leader: Modifiers::NONE,
        user_reads: false,
        enable_on_exec: false,
    };

    /// Opens a group on this thread, never to be multiplexed.
    pub const PINNED: Self = Self {
        of_leader: Modifiers::PINNED,
        ..Self::THIS_THREAD
    };

    pub fn open(&self, encoding: Encoding, leader: Option<&EventFd>) -> Result<EventFd, Errno> {
        let filters = encoding.modifiers.without(Modifiers::OF_LEADER);
        let mut attributes = Attributes {
            pmu_type: encoding.pmu_type,
            config: encoding.config,
            modifiers: filters.with(self.of_leader),
            user_reads: self.user_reads,
            enable_on_exec: self.enable_on_exec,
            inherit: self.inherit,
        };
        match EventFd::open(&attributes, self.scope, leader) {
            // Apple's PMU cannot count in guests, nor can one that the host lends to its guests.
            Err(Errno(libc::EOPNOTSUPP))
                if encoding.is_hardware() && !encoding.has(Modifiers::GUEST_OR_HOST) =>
            {
                attributes.modifiers = attributes.modifiers.with(Modifiers::ONLY_HOST);
                EventFd::open(&attributes, self.scope, leader)
            }
            opened => opened,
        }
    }

    /// An idle event that keeps a task's original events with that task, if they wait for an exec.
    ///
    /// When a child has inherited all of its parent's events, the kernel may swap the two sets at a
    /// context switch. The child's exec then uses up `enable_on_exec` on the originals, and no later
    /// child is counted. One event that is not inherited prevents the swap. It is a twin of the
    /// leader because, before Linux 6.2, hardware and software events were swapped separately.
    pub fn anchor(&self, leader: Encoding) -> Result<Option<EventFd>, Errno> {
        let idle = Self {
            scope: self.scope,
            ..Self::THIS_THREAD
        };
        // A twin of a breakpoint would use up a debug register.
        let twin = if leader.is_breakpoint() {
            DUMMY
        } else {
            leader
        };
        (self.enable_on_exec && self.inherit != Inherit::Nothing)
            .then(|| idle.open(twin, None))
            .transpose()
    }

    /// Where to open the target, and its pid if it is a whole process.
    pub fn of_target(options: &Options, event: Event) -> Result<(Self, Option<i32>)> {
        let target = options.target;
        // The kernel reads 0 as "this thread", and negative ids as "every thread".
        let task = |id| {
            i32::try_from(id)
                .ok()
                .filter(|id| *id > 0)
                .ok_or_else(|| Refusal::NoSuchProcess(target).of(event))
        };
        let (scope, whole_process) = match target {
            Target::ThisThread => (PerfTarget::ThisThread, None),
            Target::ThisProcess => (PerfTarget::ThisThread, Some(task(std::process::id())?)),
            Target::Thread(id) => (PerfTarget::Thread(task(id)?), None),
            Target::Process(id) => (PerfTarget::Thread(task(id)?), Some(task(id)?)),
            Target::Cpu(number) => {
                let number = i32::try_from(number)
                    .map_err(|_| Refusal::NoSuchCpu(target, None).of(event))?;
                (PerfTarget::Cpu(number), None)
            }
        };
        let inherit = match (options.inherit, whole_process) {
            (true, _) => Inherit::ThreadsAndProcesses,
            (false, Some(_)) => Inherit::Threads,
            (false, None) => Inherit::Nothing,
        };
        let placement = Self {
            target,
            scope,
            inherit,
            enable_on_exec: options.enable_on_exec,
            ..Self::THIS_THREAD
        };
        Ok((placement, whole_process))
    }
}
