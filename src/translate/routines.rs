//! The code that every cache starts with. It never changes, so any thread may run it.

use arrayvec::ArrayVec;

use super::assembler::{Assembler, Gpr};
use super::layout::{CLONE_SITES, RegionLayout};
use super::lookup;
use super::trace::{self, Transfer};

/// The value of the `exit` slot for an indirect branch with no landing.
pub(crate) const MISSED: u32 = u32::MAX;
/// The value of the `exit` slot after a `clone` whose child is translated too.
pub(crate) const SPAWNED: u32 = u32::MAX - 1;

/// The addresses of the routines.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Routines {
    /// A function that returns into the translation of its caller.
    pub enter: u64,
    /// The same, for a cache that traces calls.
    pub enter_traced: u64,
    /// For each `Transfer`, records a branch to `r11` and goes there.
    pub traced: [u64; Transfer::ALL.len()],
    /// A function that returns the context to its caller's original code.
    pub leave: u64,
    /// The end of every chain of landings.
    pub missed: u64,
    /// Calls the dispatcher, once the `exit` slot is set.
    pub dispatch: u64,
    /// Where the dispatcher ends.
    pub resume: u64,
    /// Makes a system call, and goes on at the translation of `after_syscall`.
    pub syscall: u64,
    /// The second half of `syscall`.
    pub after_syscall: u64,
    /// Makes a `clone` whose child runs in this cache. The parent goes on at `spawner`.
    pub spawn: u64,
    /// Where a parent that runs in this cache comes back from another's `spawn`.
    pub spawned: u64,
    /// Each makes a `clone` whose child goes on natively at its entry of `child_resumes_at`.
    pub clones: [u64; CLONE_SITES],
}

impl Routines {
    /// Hands `install` the code, which must be put at `origin`.
    pub fn generate<T>(
        layout: &RegionLayout,
        origin: u64,
        install: impl FnOnce(&[u8]) -> T,
    ) -> (Self, T) {
        let mut bytes = ArrayVec::<u8, { 576 + 24 * CLONE_SITES }>::new();
        let code = &mut Assembler::new(&mut bytes, origin);
        let common = &layout.common;

        let enter = code.here();
        code.pop_r11();
        lookup::jump_to_r11(code, common);

        let leave = code.here();
        code.load_address(Gpr::RAX, layout.context);
        code.bytes(&[0xc3]); // ret

        let dispatch = code.here();
        lookup::save_registers(code, common);
        let dispatch_saved = code.here();
        code.load_address(Gpr::RCX, layout.context);
        code.load_constant(Gpr::R11, layout.dispatcher);
        code.jump_to_register(Gpr::R11);

        let missed = code.here();
        code.store(common.missed_target, Gpr::R11);
        code.store_constant(common.exit, MISSED);
        code.jump(dispatch_saved);

        let traced = Transfer::ALL.map(|transfer| {
            let routine = code.here();
            trace::record_and_jump(code, layout, transfer, missed);
            routine
        });

        let enter_traced = code.here();
        code.pop_r11();
        code.jump(traced[Transfer::Return as usize]);

        let resume = code.here();
        lookup::restore_registers(code, common);
        code.jump_through(layout.resume_at);

        let syscall = code.here();
        code.syscall();
        let after_syscall = code.here();
        code.load(Gpr::RCX, layout.after_syscall);
        lookup::save_registers(code, common);
        code.copy(Gpr::R11, Gpr::RCX);
        lookup::jump_to_r11(code, common);

        let spawn = code.here();
        code.syscall();
        code.copy(Gpr::RCX, Gpr::RAX);
        let in_parent = code.jump_later_unless_rcx_is_zero();
        code.jump(after_syscall);
        code.link(in_parent, code.here());
        code.jump_through(layout.spawner);

        let spawned = code.here();
        code.store_constant(common.exit, SPAWNED);
        code.jump(dispatch);

        // The child may share the parent's memory, and run much later. So it writes nothing, and
        // reads only a word that is never changed.
        let clones = std::array::from_fn(|site| {
            let clone = code.here();
            code.syscall();
            code.copy(Gpr::RCX, Gpr::RAX);
            let in_parent = code.jump_later_unless_rcx_is_zero();
            code.link(in_parent, after_syscall);
            code.load(Gpr::RCX, layout.child_resumes_at + 8 * site as u64);
            code.jump_to_register(Gpr::RCX);
            clone
        });

        let routines = Self {
            enter,
            enter_traced,
            traced,
            leave,
            missed,
            dispatch,
            resume,
            syscall,
            after_syscall,
            spawn,
            spawned,
            clones,
        };
        (routines, install(&bytes))
    }
}
