//! With `inherit`, the threads that a region started, and those that they started in turn.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use super::executions::Executions;
use super::pool::{self, Link};
use super::translator::{Translator, ticks};
use super::{Stop, procfs, syscalls};
use crate::sys::os::signal_lock::SignalLock;

/// Guards every family, since a thread's end moves counts and children from one to another.
static FAMILIES: SignalLock<()> = SignalLock::new(());

/// The reasons for which a thread's translator can send it back to native code.
const FLAWS: [Stop; 5] = [
    Stop::Untranslatable,
    Stop::UnreadableCode,
    Stop::RestartableSequence,
    Stop::NoCodeCache,
    Stop::OtherEngine,
];

#[derive(Default)]
pub(super) struct Family {
    parent: Link,
    /// The thread's id, once `clone` has told its parent, and until then 0.
    pub thread: AtomicU32,
    /// Whether its ledger has been open since its birth, for an ancestor's sake.
    pub is_attributed: AtomicBool,
    /// Whether it has had a child since it was last alone. Only its own thread changes this.
    has_bred: AtomicBool,
    /// What the translator had counted before this thread got it.
    before_birth: [AtomicU64; 2],
    /// What the descendants that have ended counted.
    of_the_ended: [AtomicU64; 2],
    /// Why the counts of some descendant are incomplete: an index of `FLAWS` from 1, or 0.
    flaw: AtomicU8,
}

impl Family {
    fn note(&self, flaw: Option<Stop>) {
        if let Some(at) = FLAWS.iter().position(|stop| Some(*stop) == flaw) {
            self.flaw.store(at as u8 + 1, Relaxed);
        }
    }

    fn flaw(&self) -> Option<Stop> {
        FLAWS
            .get(usize::from(self.flaw.load(Relaxed)).checked_sub(1)?)
            .copied()
    }

    /// A thread that is translated to its end leaves its family before it exits.
    fn escape(&self) -> Option<Stop> {
        let thread = self.thread.load(Relaxed);
        (thread != 0 && procfs::has_exited(thread)).then_some(Stop::Escaped)
    }

    pub fn has_parent(&self) -> bool {
        self.parent.get().is_some()
    }
}

/// `child` has not started yet. `Err` stands for a thread that cannot be translated.
pub(super) fn adopt(parent: &'static Translator, child: Result<&Translator, Stop>) {
    parent.family.has_bred.store(true, Relaxed);
    FAMILIES.with(|()| match child {
        Err(flaw) => parent.family.note(Some(flaw)),
        Ok(child) => {
            for (before, total) in child.family.before_birth.iter().zip(child.totals()) {
                before.store(total, Relaxed);
            }
            child.family.thread.store(0, Relaxed);
            child.family.parent.set(Some(parent));
        }
    });
}

/// Hands a thread's counts, its children and any flaw to its parent.
pub(super) fn leave(child: &Translator, flaw: Option<Stop>) {
    FAMILIES.with(|()| {
        let parent = child.family.parent.get();
        if let Some(parent) = parent {
            for (ended, count) in parent.family.of_the_ended.iter().zip(since_birth(child)) {
                ended.fetch_add(count, Relaxed);
            }
            parent.family.note(flaw.or(child.family.flaw()));
            if child.family.is_attributed.load(Relaxed) {
                // Two ledgers are locked together only here, under the lock of the families.
                (parent.ledger).with(|heir| child.ledger.with(|ledger| heir.inherit(ledger)));
            }
        }
        child.family.parent.set(None);
        syscalls::watch_the_usual(&child.context);
        pass_children_on(child, parent);
    });
}

/// Call it when no region on the thread counts its descendants any more.
#[inline]
pub(super) fn disown(parent: &Translator) {
    if parent.family.has_bred.load(Relaxed) {
        FAMILIES.with(|()| pass_children_on(parent, None));
    }
}

fn pass_children_on(from: &Translator, to: Option<&'static Translator>) {
    for other in pool::all() {
        if other
            .family
            .parent
            .get()
            .is_some_and(|parent| ptr::eq(parent, from))
        {
            other.family.parent.set(to);
            if to.is_none() {
                // Nobody counts it now, so its next system call sends it back to native code.
                syscalls::watch_all(&other.context);
            }
        }
    }
    from.family
        .of_the_ended
        .iter()
        .for_each(|ended| ended.store(0, Relaxed));
    from.family.flaw.store(0, Relaxed);
    from.family.has_bred.store(false, Relaxed);
}

/// The instructions and branches of all its descendants so far.
pub(super) fn totals_below(ancestor: &Translator) -> Result<[u64; 2], Stop> {
    if !ancestor.family.has_bred.load(Relaxed) {
        return Ok([0; 2]);
    }
    FAMILIES.with(|()| {
        let mut totals = ended_below(ancestor);
        let mut flaw = ancestor.family.flaw();
        for descendant in descendants(ancestor) {
            totals = sum(totals, of_running_thread(descendant));
            flaw = (flaw.or(descendant.family.flaw())).or_else(|| descendant.family.escape());
        }
        flaw.map_or(Ok(totals), Err)
    })
}

/// Adds what a thread and all its descendants have executed.
pub(super) fn add_executions(ancestor: &Translator, sum: &mut Executions) -> Result<(), Stop> {
    let mut add = |translator: &Translator| {
        let added = translator.ledger.with(|ledger| ledger.add_to(sum, true));
        added.map_err(|_| Stop::NoCodeCache)
    };
    FAMILIES.with(|()| {
        for descendant in descendants(ancestor) {
            // An outer region that counts only totals has started it.
            if !descendant.family.is_attributed.load(Relaxed) {
                return Err(Stop::NotTranslating);
            }
            add(descendant)?;
        }
        add(ancestor)
    })
}

fn descendants(ancestor: &Translator) -> impl Iterator<Item = &'static Translator> {
    pool::all().filter(move |other| {
        std::iter::successors(other.family.parent.get(), |parent| {
            parent.family.parent.get()
        })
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
        .family
        .of_the_ended
        .each_ref()
        .map(|ended| ended.load(Relaxed))
}

/// Its own counts, and those of its descendants that have ended.
fn since_birth(translator: &Translator) -> [u64; 2] {
    let before = translator
        .family
        .before_birth
        .each_ref()
        .map(|before| before.load(Relaxed).wrapping_neg());
    sum(sum(translator.totals(), before), ended_below(translator))
}

pub(super) fn sum(one: [u64; 2], other: [u64; 2]) -> [u64; 2] {
    std::array::from_fn(|at| one[at].wrapping_add(other[at]))
}
