//! The places where copies call for their host. Each has a *stub*, which names it and goes to the trap.

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;

use super::index::{BlockId, InstructionId};
use crate::translate::arch::{Assembler, Overflow, Routines, STUB_BYTES, Site, StubKind};
use crate::translate::host::{Host, PAGE_BYTES};
use crate::translate::layout::{Area, Layout};

/// Stubs are written a page at a time, and never changed. Writing each by itself would cost a region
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

pub(super) struct Exits<A: Allocator> {
    /// By the number of their stub.
    list: Vec<Exit, A>,
    /// For each kind of stub, the next one of its latest batch.
    unused: [usize; 4],
    /// A plain stub that nothing leads to any more.
    pub spare: Option<u32>,
}

impl<A: Allocator + Default> Default for Exits<A> {
    fn default() -> Self {
        Self {
            list: Vec::new_in(A::default()),
            unused: [0; 4],
            spare: None,
        }
    }
}

impl<A: Allocator> Exits<A> {
    /// Sees to it that this many can be added.
    pub fn reserve(&mut self, host: &mut dyn Host, exits: usize) -> bool {
        let more = exits + self.unused.len() * BATCH;
        let bytes = PAGE_BYTES + (self.list.len() + more) as u64 * STUB_BYTES;
        host.make_room(Area::Stubs, bytes) && self.list.try_reserve(more).is_ok()
    }

    pub fn clear(&mut self) {
        self.list.clear();
        (self.unused, self.spare) = ([0; 4], None);
    }

    pub fn get(&self, number: u32) -> Option<Exit> {
        self.list.get(number as usize).copied()
    }

    pub fn set(&mut self, number: u32, exit: Exit) {
        self.list[number as usize] = exit;
    }

    /// Returns the number of its stub.
    #[inline]
    pub fn add(
        &mut self,
        host: &mut dyn Host,
        routines: &Routines,
        exit: Exit,
    ) -> Result<u32, Overflow> {
        let kind = match exit {
            Exit::To(CodeRequest { need, .. }) => match need {
                Need::Call(_) => StubKind::Call,
                Need::Replacement(_) => StubKind::FailedCheck,
                _ => StubKind::Plain,
            },
            Exit::Syscall(_) if routines.filter.is_some() => StubKind::FilteredSyscall,
            Exit::Syscall(_) => StubKind::Plain,
        };
        let spare = self.spare.take_if(|_| kind == StubKind::Plain);
        let number = match spare {
            Some(number) => number,
            None => {
                if self.unused[kind as usize].is_multiple_of(BATCH) {
                    self.write_batch(host, routines, kind)?;
                }
                self.unused[kind as usize] += 1;
                self.unused[kind as usize] as u32 - 1
            }
        };
        self.set(number, exit);
        Ok(number)
    }

    #[cold]
    fn write_batch(
        &mut self,
        host: &mut dyn Host,
        routines: &Routines,
        kind: StubKind,
    ) -> Result<(), Overflow> {
        let (layout, first) = (host.data().layout, self.list.len());
        let origin = stub(layout, first as u32);
        let mut code = Assembler::new(layout, origin);
        (first..first + BATCH).for_each(|number| routines.stub(&mut code, kind, number as u32));
        host.write_code(origin, code.finish()?);
        self.list
            .resize(first + BATCH, Exit::To(CodeRequest::start(0)));
        self.unused[kind as usize] = first;
        Ok(())
    }
}

pub(super) fn stub(layout: Layout, number: u32) -> u64 {
    layout.area(Area::Stubs).start + PAGE_BYTES + STUB_BYTES * u64::from(number)
}
