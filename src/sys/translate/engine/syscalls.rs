//! The system calls that the dispatcher must see before they are made.

use std::ffi::c_long;
use std::sync::atomic::Ordering::Relaxed;

use super::cache::source;
use super::context::{Registers, Word};
use super::ending::{go_native, is_orphan};
use super::pool::translator::Translator;
use super::{family, pool};
use crate::sys::translate::types::Stop;
use crate::translate::fragment::Detail;
use crate::translate::mappings::changed_by;

/// For the `syscall` at `address`, returns the code that is to make it.
pub(super) fn prepare(translator: &'static Translator, address: u64, next: u64) -> u64 {
    const ARCH_SHSTK_ENABLE: u64 = 0x5001;
    let Translator {
        context,
        held,
        routines,
        ..
    } = translator;
    if is_orphan(translator) {
        return go_native(translator, address, None);
    }
    context.after_syscall.set(next);
    let registers = &context.registers;
    match c_long::from(registers.rax.get() as u32) {
        libc::SYS_exit => go_native(translator, address, None),
        libc::SYS_rt_sigreturn => go_native(translator, address, Some(Stop::Untranslatable)),
        libc::SYS_arch_prctl if registers.rdi.get() == ARCH_SHSTK_ENABLE => {
            go_native(translator, address, Some(Stop::Untranslatable))
        }
        number @ (libc::SYS_clone | libc::SYS_clone3 | libc::SYS_fork | libc::SYS_vfork) => {
            let is_inherited = held.inheriting_guards.get() > 0 && starts_thread(number, registers);
            (is_inherited
                .then(|| start_spawn(translator, next))
                .flatten())
            .or_else(|| clone_with_native_child(translator, next))
            .unwrap_or_else(|| go_native(translator, address, Some(Stop::Untranslatable)))
        }
        number => {
            let Registers {
                rdi,
                rsi,
                rdx,
                r10,
                r8,
                ..
            } = registers;
            let arguments = [rdi, rsi, rdx, r10, r8];
            let mut cache = held.cache.borrow_mut();
            for range in changed_by(number, arguments.map(Word::get))
                .into_iter()
                .flatten()
            {
                if cache.source.will_change(range) {
                    cache.empty();
                }
            }
            routines.syscall
        }
    }
}

fn starts_thread(number: c_long, registers: &Registers) -> bool {
    // `clone3`'s arguments start with the flags. A single byte of them cannot lie in two pages.
    const THREAD_BYTE: u64 = 2;
    let mut byte = [0];
    let flags = match number {
        libc::SYS_clone => registers.rdi.get(),
        libc::SYS_clone3
            if source::read_data(registers.rdi.get().wrapping_add(THREAD_BYTE), &mut byte) =>
        {
            u64::from(byte[0]) << (8 * THREAD_BYTE)
        }
        _ => 0,
    };
    flags & libc::CLONE_THREAD as u64 != 0
}

fn clone_with_native_child(translator: &Translator, next: u64) -> Option<u64> {
    let sites = &translator.context.child_resumes_at;
    let site = sites
        .iter()
        .position(|site| [0, next].contains(&site.get()))?;
    sites[site].set(next);
    Some(translator.routines.clones[site])
}

/// The parent makes the call in the child's cache, which is how the child finds its own translator.
fn start_spawn(parent: &'static Translator, next: u64) -> Option<u64> {
    let Ok(child) = pool::acquire(parent.process, parent.dispatch) else {
        family::adopt(parent, Err(Stop::NoMemory));
        return None;
    };
    child.membership.add_holder();
    let is_attributed = parent.held.attributions.get() > 0;
    let detail = match is_attributed {
        true => parent.detail(),
        false => Detail::Totals,
    };
    child.begin_stretch(detail);
    // A region that is nested later may want them.
    child.count_branches();
    child.lineage.is_attributed.store(is_attributed, Relaxed);
    if is_attributed {
        child.held.attributions.set(1);
        child.ledger.with(|ledger| {
            ledger.open(detail);
            ledger.start_at(next);
        });
    }
    child.held.is_inherited.set(true);
    child.held.inheriting_guards.set(1);
    child.context.after_syscall.set(next);
    child.context.spawner.set(parent.routines.spawned);
    family::adopt(parent, Ok(child));
    parent.held.child.set(Some(child));
    Some(child.routines.spawn)
}

/// Returns where the parent goes on.
pub(super) fn finish_spawn(parent: &Translator) -> u64 {
    if let Some(child) = parent.held.child.take() {
        match u32::try_from(parent.context.registers.rax.get()) {
            Ok(thread) => child.lineage.thread.store(thread, Relaxed),
            Err(_) => {
                family::leave(child, None);
                child.membership.release();
            }
        }
        child.membership.release();
    }
    parent.routines.after_syscall
}
