//! With `inherit`, the threads that a region started, and those that they started in turn.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::context::sum;
use super::ledger::executions::Executions;
use super::pool::translator::{Translator, ticks};
use super::{pool, watch};
use crate::sys::os::signal_lock::SignalLock;
use crate::sys::translate::types::Stop;

/// Guards every family, since a thread's end moves counts and children from one to another.
static FAMILIES: SignalLock<()> = SignalLock::new(());

/// `child` has not started yet. `Err` stands for a thread that cannot be translated.
pub(super) fn adopt(parent: &'static Translator, child: Result<&Translator, Stop>) {
    parent.lineage.has_bred.store(true, Relaxed);
    FAMILIES.with(|()| match child {
        Err(flaw) => parent.lineage.note(Some(flaw)),
        Ok(child) => {
            for (before, total) in child.lineage.before_birth.iter().zip(child.totals()) {
                before.store(total, Relaxed);
            }
            child.lineage.thread.store(0, Relaxed);
            child.parent.set(Some(parent));
        }
    });
}

/// Hands a thread's counts, its children and any flaw to its parent.
pub(super) fn leave(child: &Translator, flaw: Option<Stop>) {
    FAMILIES.with(|()| {
        let parent = child.parent.get();
        if let Some(parent) = parent {
            for (ended, count) in parent.lineage.of_the_ended.iter().zip(since_birth(child)) {
                ended.fetch_add(count, Relaxed);
            }
            parent.lineage.note(flaw.or(child.lineage.flaw()));
            if child.lineage.is_attributed.load(Relaxed) {
                // Two ledgers are locked together only here, under the lock of the families.
                (parent.ledger).with(|heir| child.ledger.with(|ledger| heir.inherit(ledger)));
            }
        }
        child.parent.set(None);
        watch::watch_the_usual(&child.context);
        pass_children_on(child, parent);
    });
}

/// Call it when no region on the thread counts its descendants any more.
#[inline]
pub(super) fn disown(parent: &Translator) {
    if parent.lineage.has_bred.load(Relaxed) {
        FAMILIES.with(|()| pass_children_on(parent, None));
    }
}

fn pass_children_on(from: &Translator, to: Option<&'static Translator>) {
    for other in pool::all() {
        if other
            .parent
            .get()
            .is_some_and(|parent| ptr::eq(parent, from))
        {
            other.parent.set(to);
            if to.is_none() {
                // Nobody counts it now, so its next system call sends it back to native code.
                watch::watch_all(&other.context);
            }
        }
    }
    from.lineage
        .of_the_ended
        .iter()
        .for_each(|ended| ended.store(0, Relaxed));
    from.lineage.flaw.store(0, Relaxed);
    from.lineage.has_bred.store(false, Relaxed);
}

/// The instructions and branches of all its descendants so far.
pub(super) fn totals_below(ancestor: &Translator) -> Result<[u64; 2], Stop> {
    if !ancestor.lineage.has_bred.load(Relaxed) {
        return Ok([0; 2]);
    }
    FAMILIES.with(|()| {
        let mut totals = ended_below(ancestor);
        let mut flaw = ancestor.lineage.flaw();
        for descendant in descendants(ancestor) {
            totals = sum(totals, of_running_thread(descendant));
            flaw = (flaw.or(descendant.lineage.flaw())).or_else(|| descendant.lineage.escape());
        }
        flaw.map_or(Ok(totals), Err)
    })
}

/// Adds what a thread and all its descendants have executed.
pub(super) fn add_executions(ancestor: &Translator, sum: &mut Executions) -> Result<(), Stop> {
    let mut add = |translator: &Translator| {
        let added = translator.ledger.with(|ledger| ledger.add_to(sum, true));
        added.map_err(|_| Stop::NoMemory)
    };
    FAMILIES.with(|()| {
        for descendant in descendants(ancestor) {
            // An outer region that counts only totals has started it.
            if !descendant.lineage.is_attributed.load(Relaxed) {
                return Err(Stop::Unattributed);
            }
            add(descendant)?;
        }
        add(ancestor)
    })
}

fn descendants(ancestor: &Translator) -> impl Iterator<Item = &'static Translator> {
    pool::all().filter(move |other| {
        std::iter::successors(other.parent.get(), |parent| parent.parent.get())
            .any(|parent| ptr::eq(parent, ancestor))
    })
}

/// Some of a thread's totals fall while others rise, so a reading that was interrupted halfway could be
/// far off. The quickest of several was not.
fn of_running_thread(translator: &Translator) -> [u64; 2] {
    let timed = || {
        let start = ticks();
        let totals = since_birth(translator);
        (ticks().wrapping_sub(start), totals)
    };
    (0..4).fold(timed(), |quickest, _| quickest.min(timed())).1
}

fn ended_below(translator: &Translator) -> [u64; 2] {
    translator
        .lineage
        .of_the_ended
        .each_ref()
        .map(|ended| ended.load(Relaxed))
}

/// Its own counts, and those of its descendants that have ended.
fn since_birth(translator: &Translator) -> [u64; 2] {
    let before = translator
        .lineage
        .before_birth
        .each_ref()
        .map(|before| before.load(Relaxed).wrapping_neg());
    sum(sum(translator.totals(), before), ended_below(translator))
}
