//! The code that every cache starts with. It never changes.

use std::ops::Range;

use super::assembler::Operand::At;
use super::assembler::{Assembler, displacement};
use super::branches::{Returns, Transfer};
use super::filter::{ClockReads, SyscallFilter};
use super::registers::{Gpr, Registers, enter_with};
use super::scratch::Scratch;
use super::source_check;
use super::trap::{Trap, TrapKind};
use crate::translate::layout::{CLONE_SITES, Data, Layout, Slot, TableSize};

/// A stub names an exit, and goes to the trap.
pub(crate) const STUB_BYTES: u64 = 16;

/// What a stub must finish before the trap, so that the thread is between two blocks there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StubKind {
    Plain,
    Call,
    FailedCheck,
    /// A command's system call, which may need no trap.
    FilteredSyscall,
}

/// The values of [`Slot::Exit`] that name no stub.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum ReservedExit {
    /// An indirect branch has found no landing for [`Slot::MissedTarget`].
    MissedJump = u32::MAX,
    MissedCall = u32::MAX - 1,
    /// The trace has no more room, and the thread is on its way to [`Slot::MissedTarget`].
    FullTrace = u32::MAX - 2,
    /// A region's thread has started one that is translated too.
    Spawned = u32::MAX - 3,
    /// A command's thread has called `mprotect`, and is on its way to [`Slot::MissedTarget`].
    Protected = u32::MAX - 4,
}

#[derive(Clone)]
pub(crate) struct Routines {
    pub trap: Trap,
    finish_check: u64,
    pub filter: Option<SyscallFilter>,
    /// Makes the system call of a command's thread, and then traps for [`ReservedExit::Protected`].
    pub protect: Option<u64>,
    /// Without and with a trace.
    calls: [CallRoutines; 2],
    /// The end of every chain of landings for jumps.
    pub missed_jump: u64,
    /// A return point that suits any address.
    any_return_point: u64,
    pub(super) look_up: u64,
    /// Each records a return to `r11`, and goes there. There is one for each size of the tables.
    pub(super) traced_returns: [u64; 2],
    pub(super) traced_look_up: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct CallRoutines {
    /// The end of every chain of landings for calls.
    pub missed: u64,
    /// Does the work of a prologue, and traps.
    finish: u64,
    pub prologue_bytes: u64,
    /// Where a thread goes that has filled its trace, if it has one.
    pub full_trace: Option<u64>,
}

impl Routines {
    pub fn generate(code: &mut Assembler, kind: TrapKind) -> Self {
        let trap = Trap::generate(code, kind);
        let miss = |code: &mut Assembler, exit: ReservedExit| {
            let start = code.here();
            code.store(Slot::MissedTarget, Gpr::R11);
            code.store_constant(Slot::Exit, exit as u32);
            start
        };

        let finish_check = code.here();
        source_check::finish(code);
        code.jump(trap.start);

        let missed_jump = miss(code, ReservedExit::MissedJump);
        code.jump(trap.start);

        let any_return_point = code.here();
        code.miss_return_point(missed_jump);
        let look_up = code.here();
        code.look_up();

        let full_trace = miss(code, ReservedExit::FullTrace);
        code.jump(trap.start);

        let calls = [None, Some(full_trace)].map(|full_trace| {
            let missed = miss(code, ReservedExit::MissedCall);
            code.mov(Gpr::R11, Slot::PendingReturn);
            let finish = code.here();
            code.prologue(full_trace);
            let prologue_bytes = code.here() - finish;
            code.jump(trap.start);
            CallRoutines {
                missed,
                finish,
                prologue_bytes,
                full_trace,
            }
        });

        let traced_returns = [TableSize::Small, TableSize::Large].map(|size| {
            let start = code.here();
            code.record(Transfer::Return, full_trace);
            let any_point = any_return_point;
            code.finish_return(Returns { size, any_point });
            start
        });
        let traced_look_up = code.here();
        code.record(Transfer::Return, full_trace);
        code.jump(look_up);
        Self {
            finish_check,
            filter: None,
            protect: None,
            trap,
            calls,
            missed_jump,
            any_return_point,
            look_up,
            traced_returns,
            traced_look_up,
        }
    }

    pub(super) fn returns(&self, size: TableSize) -> Returns {
        let any_point = self.any_return_point;
        Returns { size, any_point }
    }

    pub fn for_calls(&self, traces_calls: bool) -> CallRoutines {
        self.calls[usize::from(traces_calls)]
    }

    /// Adds the routines that spare a command most stops for its system calls.
    pub fn add_filter(&mut self, code: &mut Assembler, reads: ClockReads) {
        let filter = SyscallFilter::generate(code, reads, &self.trap);
        (self.filter, self.protect) = (Some(filter), Some(code.here()));
        code.syscall();
        code.mov(Gpr::RCX, Slot::MissedTarget);
        Scratch::BOTH.save(code);
        code.store_constant(Slot::Exit, ReservedExit::Protected as u32);
        code.jump(self.trap.start);
    }

    /// The code of the stub at `origin`: a `mov` of its number to [`Slot::Exit`], and a `jmp`.
    pub fn stub(
        &self,
        layout: Layout,
        origin: u64,
        (kind, traces_calls): (StubKind, bool),
        number: u32,
    ) -> [u8; STUB_BYTES as usize] {
        let to_trap = match (kind, &self.filter) {
            (StubKind::Plain, _) | (StubKind::FilteredSyscall, None) => self.trap.start,
            (StubKind::Call, _) => self.for_calls(traces_calls).finish,
            (StubKind::FailedCheck, _) => self.finish_check,
            (StubKind::FilteredSyscall, Some(filter)) => filter.code.start,
        };
        let mut code = *b"\xc7\x05slotexit\xe9trap\xcc";
        code[2..6].copy_from_slice(&displacement(origin + 10, layout.slot(Slot::Exit)));
        code[6..10].copy_from_slice(&number.to_le_bytes());
        code[11..15].copy_from_slice(&displacement(origin + 15, to_trap));
        code
    }

    /// Sends a stopped thread that has the program's registers to the copy of its next instruction,
    /// by a look-up.
    pub fn reenter(&self, data: Data, registers: &mut Registers, traces_calls: bool) {
        let target = registers.rip;
        enter_with(data, registers, self.way_in(traces_calls));
        registers.r11 = target;
    }

    fn way_in(&self, traces_calls: bool) -> u64 {
        match traces_calls {
            true => self.traced_look_up,
            false => self.look_up,
        }
    }
}

/// What a region needs besides, since no supervisor can move its thread.
#[derive(Clone)]
pub(crate) struct RegionRoutines {
    /// Goes to the copy of the code at `r11`, without and with a trace of calls.
    pub enter: [u64; 2],
    /// Goes to the original code at `r11`, with [`Slot::Owner`] in `rax`.
    pub leave: u64,
    /// Makes a system call, and goes on in the copy of [`Slot::AfterSyscall`].
    pub syscall: u64,
    /// The second half of `syscall`.
    pub after_syscall: u64,
    /// Makes a `clone` whose child runs in this cache. The parent goes on at [`Slot::Spawner`].
    pub spawn: u64,
    /// Where a parent that runs in this cache comes back from another's `spawn`.
    pub spawned: u64,
    /// Each makes a `clone` whose child goes on natively, at the address that its site holds.
    pub clones: [u64; CLONE_SITES],
    /// The code that threads other than the cache's own may run.
    pub shared: Range<u64>,
}

impl RegionRoutines {
    pub fn generate(code: &mut Assembler, routines: &Routines) -> Self {
        // A look-up of its own is predicted apart from those of returns.
        let enter = [code.here(), routines.way_in(true)];
        code.look_up();

        let leave = code.here();
        code.mov(Gpr::RAX, Slot::Owner);
        code.jump_through(Gpr::R11);

        let syscall = code.here();
        code.syscall();
        let after_syscall = code.here();
        code.mov(Gpr::RCX, Slot::AfterSyscall);
        Scratch::BOTH.save(code);
        code.mov(Gpr::R11, Gpr::RCX);
        code.look_up();

        let spawn = code.here();
        code.syscall();
        code.mov(Gpr::RCX, Gpr::RAX);
        let in_parent = code.jump_later_unless_rcx_is_zero();
        code.jump(after_syscall);
        code.link(in_parent, code.here());
        code.jump_through(Slot::Spawner);

        let spawned = code.here();
        Scratch::R11.save(code);
        code.store_constant(Slot::Exit, ReservedExit::Spawned as u32);
        code.jump(routines.trap.start);

        // The child may share the parent's memory, and run much later. So it writes nothing, and
        // reads only a word that is never changed.
        let clones = std::array::from_fn(|site| {
            let clone = code.here();
            code.syscall();
            code.mov(Gpr::RCX, Gpr::RAX);
            let in_parent = code.jump_later_unless_rcx_is_zero();
            code.link(in_parent, after_syscall);
            code.mov(Gpr::RCX, At(code.layout.child_resumes_at(site)));
            code.jump_through(Gpr::RCX);
            clone
        });
        Self {
            enter,
            leave,
            syscall,
            after_syscall,
            spawn,
            spawned,
            clones,
            shared: spawn..code.here(),
        }
    }
}
