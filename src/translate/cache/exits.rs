//! The places where copies call for their host. Each has a *stub*, which names it and goes to the trap.

use std::mem;

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;
use arrayvec::ArrayVec;

use super::index::{BlockId, InstructionId};
use crate::translate::arch::{Routines, STUB_BYTES, Site, StubKind};
use crate::translate::host::{Host, PAGE_BYTES};
use crate::translate::layout::{Area, Layout};

/// Stubs are written up to a page at a time, and never changed. Writing each by itself would cost a region
/// two system calls, and take its line out of the cache of a command's CPU.
const BATCH: usize = (PAGE_BYTES / STUB_BYTES) as usize;

/// What a thread that is in its trap was about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    To(CodeRequest),
    /// A watched system call, which has been counted.
    Syscall(InstructionId),
}

/// What a cache is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CodeRequest {
    pub address: u64,
    pub(super) need: Need,
}

impl CodeRequest {
    /// To go on at `address` from outside the cache.
    pub fn start(address: u64) -> Self {
        let need = Need::Start;
        Self { address, need }
    }

    pub fn is_for_known_code(self) -> bool {
        matches!(self.need, Need::Resume(_))
    }

    pub fn follows_protection(self) -> bool {
        self.need == Need::StartAfterProtection
    }

    pub fn is_for_landing(self) -> bool {
        matches!(self.need, Need::IndirectJump | Need::IndirectCall)
    }

    /// To go on in the copy that the thread was about to run. A new one would log its probes again.
    pub fn resume(address: u64, instruction: InstructionId) -> Self {
        let need = Need::Resume(instruction);
        Self { address, need }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Start,
    /// The same, for a command's thread whose host is yet to learn of its `mprotect`.
    StartAfterProtection,
    Jump(Site, Origin),
    Call(Site),
    IndirectJump,
    IndirectCall,
    /// A copy in place of the one at this address, whose source has changed or is in doubt.
    Replacement(u64),
    /// A revocable copy in place of the checked one at this address, if its page can be guarded.
    Guard(u64),
    /// New copies behind this gate, which has been closed.
    Reopening(Site),
    /// To know that the mappings hold, and then to go on at this gate.
    Reassurance(Site),
    /// Room in the logs, and then to go on in this instruction's copy, past its probes.
    Resume(InstructionId),
}

/// The start of an edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Origin {
    /// The block that it leaves, unless that counts itself.
    pub block: Option<BlockId>,
    /// Whether it leads to another function while calls are traced.
    pub is_traced: bool,
    /// Whether it can be reached only through the gates of its target's page.
    pub is_behind_gate: bool,
}

impl Exit {
    fn stub_kind(self, routines: &Routines) -> StubKind {
        match self {
            Self::To(CodeRequest { need, .. }) => match need {
                Need::Call(_) => StubKind::Call,
                Need::Replacement(_) | Need::Guard(_) => StubKind::FailedCheck,
                _ => StubKind::Plain,
            },
            Self::Syscall(_) if routines.filter.is_some() => StubKind::FilteredSyscall,
            Self::Syscall(_) => StubKind::Plain,
        }
    }
}

#[derive(Clone, Copy)]
enum Stub {
    InUse(Exit),
    /// With the next free one of its kind.
    Free(Option<u32>),
}

pub(super) struct Exits<A: Allocator> {
    /// By number.
    stubs: Vec<Stub, A>,
    /// For each kind of stub, the first that nothing leads to.
    free: [Option<u32>; 4],
    pub traces_calls: bool,
}

impl<A: Allocator + Default> Default for Exits<A> {
    fn default() -> Self {
        Self {
            stubs: Vec::new_in(A::default()),
            free: [None; 4],
            traces_calls: false,
        }
    }
}

impl<A: Allocator> Exits<A> {
    /// Sees to it that this many can be added.
    pub fn reserve(&mut self, host: &mut dyn Host, exits: usize) -> bool {
        let more = exits + self.free.len() * BATCH;
        let bytes = PAGE_BYTES + (self.stubs.len() + more) as u64 * STUB_BYTES;
        host.make_room(Area::Stubs, bytes) && self.stubs.try_reserve(more).is_ok()
    }

    pub fn clear(&mut self) {
        self.stubs.clear();
        self.free = [None; 4];
    }

    pub fn get(&self, number: u32) -> Option<Exit> {
        match self.stubs.get(number as usize)? {
            Stub::InUse(exit) => Some(*exit),
            Stub::Free(_) => None,
        }
    }

    pub fn set(&mut self, number: u32, exit: Exit) {
        self.stubs[number as usize] = Stub::InUse(exit);
    }

    /// Call it when nothing leads to a stub any more. It is the next of its kind to be given out.
    pub fn remove(&mut self, routines: &Routines, number: u32) -> Option<Exit> {
        let exit = self.get(number)?;
        let next = self.free[exit.stub_kind(routines) as usize].replace(number);
        self.stubs[number as usize] = Stub::Free(next);
        Some(exit)
    }

    /// Returns the number of its stub.
    #[inline]
    pub fn add(&mut self, host: &mut dyn Host, routines: &Routines, exit: Exit) -> u32 {
        let kind = exit.stub_kind(routines);
        let number =
            self.free[kind as usize].unwrap_or_else(|| self.write_batch(host, routines, kind));
        if let Stub::Free(next) = mem::replace(&mut self.stubs[number as usize], Stub::InUse(exit))
        {
            self.free[kind as usize] = next;
        }
        number
    }

    /// Returns the number of the first.
    #[cold]
    fn write_batch(&mut self, host: &mut dyn Host, routines: &Routines, kind: StubKind) -> u32 {
        let (layout, first) = (host.data().layout, self.stubs.len() as u32);
        // A thread that runs little code should need little memory.
        let end = first + (first / 8).clamp(32, BATCH as u32).next_multiple_of(4);
        let code = (first..end)
            .map(|it| routines.stub(layout, stub(layout, it), (kind, self.traces_calls), it));
        host.write_code(
            stub(layout, first),
            ArrayVec::<_, BATCH>::from_iter(code).as_flattened(),
        );
        (self.stubs).extend((first + 1..=end).map(|next| Stub::Free((next < end).then_some(next))));
        first
    }
}

pub(super) fn stub(layout: Layout, number: u32) -> u64 {
    layout.area(Area::Stubs).start + PAGE_BYTES + STUB_BYTES * u64::from(number)
}
