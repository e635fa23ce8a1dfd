//! What a translator knows of its thread as a child and as a parent.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::missing::Missing;
use crate::sys::translate::engine::process::procfs;
use crate::translate::weights::{Quantity, Weights};

/// The reasons for which a thread's translator can send it back to native code.
const FLAWS: [Missing; 5] = [
    Missing::Untranslatable,
    Missing::UnreadableCode,
    Missing::RestartableSequence,
    Missing::NoMemory,
    Missing::BadNesting,
];

/// [`Weights`] that change under the lock of the families.
#[derive(Default)]
pub(crate) struct SharedWeights([AtomicU64; Quantity::COUNT]);

impl SharedWeights {
    pub fn get(&self) -> Weights {
        Weights(self.0.each_ref().map(|it| it.load(Relaxed)))
    }

    pub fn set(&self, weights: Weights) {
        (self.0.iter().zip(weights.0)).for_each(|(word, value)| word.store(value, Relaxed));
    }
}

#[derive(Default)]
pub(crate) struct Lineage {
    /// The thread's id, once `clone` has told its parent, and until then 0.
    pub thread: AtomicU32,
    /// Whether its ledger has been open since its birth, for an ancestor's sake.
    pub is_attributed: AtomicBool,
    /// Whether the thread has had a child since it was last alone. Only its own thread changes this.
    pub has_children: AtomicBool,
    /// Whether a signal handler has taken the thread out of its copies, and has not returned.
    pub is_in_handler: AtomicBool,
    /// What the translator had counted before this thread got it.
    pub before_birth: SharedWeights,
    /// What the descendants that have ended counted.
    pub of_the_ended: SharedWeights,
    /// Why the counts of some descendant are incomplete: an index of `FLAWS` from 1, or 0.
    pub flaw: AtomicU8,
}

impl Lineage {
    pub fn note(&self, flaw: Option<Missing>) {
        if let Some(at) = FLAWS.iter().position(|stop| Some(*stop) == flaw) {
            self.flaw.store(at as u8 + 1, Relaxed);
        }
    }

    pub fn flaw(&self) -> Option<Missing> {
        FLAWS
            .get(usize::from(self.flaw.load(Relaxed)).checked_sub(1)?)
            .copied()
    }

    /// A thread that is translated to its end leaves its family before it exits. One whose handler has
    /// left by `longjmp` seems to be in that handler for good.
    pub fn escape(&self) -> Option<Missing> {
        const LONGEST_HANDLER: Duration = Duration::from_secs(1);
        let (id, mut waiting_since) = (self.thread.load(Relaxed), None);
        loop {
            if id != 0 && procfs::has_exited(id) {
                return Some(Missing::Escaped);
            } else if !self.is_in_handler.load(Relaxed) {
                return None;
            } else if waiting_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_HANDLER {
                return Some(Missing::Escaped);
            }
            thread::yield_now();
        }
    }
}
