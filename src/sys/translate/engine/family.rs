//! With `inherit`, the threads that a region started, and those that they started in turn.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::ledger::executions::Executions;
use super::pool::translator::{Shared, ticks};
use super::{pool, watched};
use crate::sys::missing::Missing;
use crate::sys::os::signal_lock::SignalLock;
use crate::translate::weights::{Quantities, Weights};

/// Guards every family, since a thread's end moves counts and children from one to another.
static FAMILIES: SignalLock<()> = SignalLock::new((), !0);

/// `child` has not started yet. `Err` stands for a thread that cannot be translated.
pub(super) fn adopt(parent: &'static Shared, child: Result<&Shared, Missing>) {
    parent.lineage.has_children.store(true, Relaxed);
    FAMILIES.with(|()| match child {
        Err(flaw) => parent.lineage.note(Some(flaw)),
        Ok(child) => {
            child
                .lineage
                .before_birth
                .set(child.totals(Quantities::ALL));
            child.lineage.thread.store(0, Relaxed);
            child.lineage.is_in_handler.store(false, Relaxed);
            child.parent.set(Some(parent));
        }
    });
}

/// Hands a thread's counts, its children and any flaw to its parent.
pub(super) fn leave(child: &Shared, flaw: Option<Missing>) {
    FAMILIES.with(|()| {
        let parent = child.parent.get();
        if let Some(parent) = parent {
            let ended = &parent.lineage.of_the_ended;
            ended.set(ended.get() + since_birth(child));
            parent.lineage.note(flaw.or(child.lineage.flaw()));
            if child.lineage.is_attributed.load(Relaxed) {
                // Two ledgers are locked together only here, under the lock of the families.
                let _ = parent
                    .with_ledger(|heir, _| child.with_ledger(|it, data| heir.inherit(it, data)));
            }
        }
        child.parent.set(None);
        child.memory.data().watch(watched::usual());
        if child.lineage.has_children.load(Relaxed) {
            pass_children_on(child, parent);
        }
    });
}

/// Call it when no region on the thread counts its descendants any more.
#[inline]
pub(super) fn disown(parent: &Shared) {
    if parent.lineage.has_children.load(Relaxed) {
        FAMILIES.with(|()| pass_children_on(parent, None));
    }
}

fn pass_children_on(from: &Shared, to: Option<&'static Shared>) {
    for other in pool::all() {
        if other
            .parent
            .get()
            .is_some_and(|parent| ptr::eq(parent, from))
        {
            other.parent.set(to);
            if to.is_none() {
                // Nobody counts it now, so its next system call sends it back to native code.
                other.memory.data().watch(watched::all());
            }
        }
    }
    from.lineage.of_the_ended.set(Weights::default());
    from.lineage.flaw.store(0, Relaxed);
    from.lineage.has_children.store(false, Relaxed);
}

/// The totals of all its descendants so far.
pub(super) fn totals_below(ancestor: &Shared) -> Result<Weights, Missing> {
    if !ancestor.lineage.has_children.load(Relaxed) {
        return Ok(Weights::default());
    }
    FAMILIES.with(|()| {
        let mut totals = ancestor.lineage.of_the_ended.get();
        let mut flaw = ancestor.lineage.flaw();
        for descendant in descendants(ancestor) {
            totals += of_running_thread(descendant);
            flaw = (flaw.or(descendant.lineage.flaw())).or_else(|| descendant.lineage.escape());
        }
        flaw.map_or(Ok(totals), Err)
    })
}

/// Adds what a thread and all its descendants have executed.
pub(super) fn add_executions(ancestor: &Shared, sum: &mut Executions) -> Result<(), Missing> {
    let mut add = |translator: &Shared| {
        let added = translator.with_ledger(|ledger, data| ledger.add_to(data, sum, true))?;
        added.map_err(|_| Missing::NoMemory)
    };
    FAMILIES.with(|()| {
        for descendant in descendants(ancestor) {
            // An outer region that counts only totals has started it.
            if !descendant.lineage.is_attributed.load(Relaxed) {
                return Err(Missing::BadNesting);
            }
            add(descendant)?;
        }
        add(ancestor)
    })
}

fn descendants(ancestor: &Shared) -> impl Iterator<Item = &'static Shared> {
    pool::all().filter(move |other| {
        std::iter::successors(other.parent.get(), |parent| parent.parent.get())
            .any(|parent| ptr::eq(parent, ancestor))
    })
}

/// Some of a thread's totals fall while others rise, so a reading that was interrupted halfway could be
/// far off. The quickest of several was not.
fn of_running_thread(translator: &Shared) -> Weights {
    let timed = || {
        let start = ticks();
        let totals = since_birth(translator);
        (ticks().wrapping_sub(start), totals)
    };
    (0..4).fold(timed(), |quickest, _| quickest.min(timed())).1
}

/// Its own counts, and those of its descendants that have ended.
fn since_birth(translator: &Shared) -> Weights {
    let lineage = &translator.lineage;
    translator.totals(Quantities::ALL) - lineage.before_birth.get() + lineage.of_the_ended.get()
}
