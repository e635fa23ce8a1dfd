//! The system calls that the dispatcher must see before they are made.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::ending::{go_native, is_orphan};
use super::host::reading::read_data;
use super::host::source::CodeSource;
use super::ledger::Ledger;
use super::pool::translator::{Detail, Translator};
use super::{family, handlers, pool, watched};
use crate::sys::missing::Missing;
use crate::sys::os::raw::syscall;
use crate::translate::arch::Saved;
use crate::translate::cache::InstructionId;
use crate::translate::layout::{CLONE_SITES, Data, Slot, TableSize};
use crate::translate::syscalls::{CallEffect, Syscall};
use crate::translate::weights::Quantities;

/// Returns the code that is to make the call.
pub(super) fn prepare(translator: &'static Translator, call: InstructionId) -> u64 {
    let find = |ledger: &mut Ledger, _: Data| {
        (
            ledger.cache.syscall_source(call),
            ledger.cache.syscall_copy(call),
        )
    };
    let (Range { start, end }, copy) = translator.with_ledger(find).unwrap_or_default();
    if is_orphan(translator) {
        return go_native(translator, start, None);
    }
    let (data, routines) = (translator.memory.data(), &translator.routines);
    data.set(Slot::AfterSyscall, end);
    let call = Saved::syscall(data);
    let give_up = || go_native(translator, start, Some(Missing::Untranslatable));
    // The call cannot be made from its copy if it makes any copy stale.
    let after_check = |is_stale: &dyn Fn(&CodeSource) -> bool| {
        let keeps_copies = translator.with_cache(|cache, host| {
            let is_stale = is_stale(host.source);
            if is_stale {
                translator.doubt_mappings();
                cache.empty(host);
            }
            !is_stale
        });
        match keeps_copies {
            Ok(true) => copy,
            _ => routines.syscall,
        }
    };
    match call.effect(read_data) {
        Some(CallEffect::ExitThread) => go_native(translator, start, None),
        Some(
            CallEffect::ReturnFromHandler
            | CallEffect::EnableShadowStack
            | CallEffect::SetUserDispatch { is_on: true },
        ) => give_up(),
        Some(CallEffect::Spawn(flags)) => {
            if flags & (libc::CLONE_VM | libc::CLONE_VFORK) == libc::CLONE_VM {
                translator.expect_unseen_changes();
            }
            let inherits = translator.held.inheriting_guards.get() > 0;
            let is_inherited = inherits && flags & libc::CLONE_THREAD != 0;
            (is_inherited.then(|| start_spawn(translator, end)).flatten())
                .or_else(|| clone_with_native_child(translator, end))
                .unwrap_or_else(give_up)
        }
        Some(CallEffect::Remap(_)) if protect_generated_code(translator, &call) => {
            routines.after_syscall
        }
        Some(CallEffect::Remap(remap)) => {
            if !remap
                .changed()
                .any(|it| translator.source().has_code_in(it))
            {
                return copy;
            }
            after_check(&|source| remap.changed().any(|it| source.has_fixed_copies_of(it)));
            translator.doubt_mappings();
            // The code after the call is then reached by a look-up, and so through any gate.
            routines.syscall
        }
        _ if watched::WRITES.contains(&call.number) => {
            after_check(&|source| source.changes_by_writing_to(call.int(0)))
        }
        _ if call.number == libc::SYS_rt_sigaction => {
            // SAFETY: the program was about to make this very call.
            Saved::Rax.set(data, unsafe { handlers::change_action(call.arguments) });
            routines.after_syscall
        }
        _ => copy,
    }
}

/// Makes the call if it is an `mprotect` of generated code, which spares reading the mappings afterwards.
fn protect_generated_code(translator: &Translator, call: &Syscall) -> bool {
    let ([start, length, ..], protection) = (call.arguments, call.int(2));
    let (range, mut source) = (start..start.saturating_add(length), translator.source());
    if call.number != libc::SYS_mprotect || !source.can_follow(&range, protection) {
        return false;
    }
    // SAFETY: the program was about to make this very call, and the dispatcher is not in those pages.
    let outcome = unsafe { syscall(call.number, call.arguments) };
    match outcome {
        Ok(_) => source.follow(&range, protection),
        Err(_) => source.mark_outdated(),
    }
    let data = translator.memory.data();
    data.set(Slot::MappingsInDoubt, 1);
    Saved::Rax.set(
        data,
        outcome.unwrap_or_else(|errno| i64::from(-errno.0).cast_unsigned()),
    );
    true
}

fn clone_with_native_child(translator: &Translator, next: u64) -> Option<u64> {
    let data = translator.memory.data();
    let sites = data.words_at(data.layout.child_resumes_at(0), CLONE_SITES);
    let site = sites
        .iter()
        .position(|site| [0, next].contains(&site.get()))?;
    sites[site].set(next);
    Some(translator.routines.clones[site])
}

/// The parent makes the call in the child's cache, which is how the child finds its own translator.
fn start_spawn(parent: &'static Translator, next: u64) -> Option<u64> {
    let is_attributed = parent.held.attributions.get() > 0;
    let detail = match is_attributed {
        true => parent.detail(),
        false => Detail::Totals,
    };
    let child = pool::acquire(parent.process, parent.dispatch, TableSize::Small).ok();
    let Some(child) = child.filter(|child| child.begin_stretch(detail).is_some()) else {
        family::adopt(parent, Err(Missing::NoMemory));
        return None;
    };
    child.source().learn_from(&mut parent.source());
    child.membership.add_holder();
    // A region that is nested later may want any that is cheap.
    let quantities = parent.held.wanted.get() | Quantities::BY_CLASS;
    child.count_also(quantities);
    (parent.held.of_descendants).update(|it| it.within(quantities));
    child.lineage.is_attributed.store(is_attributed, Relaxed);
    if is_attributed {
        child.held.attributions.set(1);
        let _ = child.with_ledger(|ledger, data| {
            ledger.open(data);
            ledger.start_at(next);
        });
    }
    child.held.is_inherited.set(true);
    child.held.inheriting_guards.set(1);
    child.memory.data().set(Slot::AfterSyscall, next);
    child
        .memory
        .data()
        .set(Slot::Spawner, parent.routines.spawned);
    family::adopt(parent, Ok(child));
    parent.held.child.set(Some(child));
    Some(child.routines.spawn)
}

/// Returns where the parent goes on.
pub(super) fn finish_spawn(parent: &Translator) -> u64 {
    if let Some(child) = parent.held.child.take() {
        match u32::try_from(Saved::Rax.get(parent.memory.data())) {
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
