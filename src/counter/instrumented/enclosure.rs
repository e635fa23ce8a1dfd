//! A translated region around whole benchmarks, their set-up included.
//!
//! Only a thread that starts in translated code can be counted. A pool starts in the set-up or in the
//! first iteration, so translation must be on from then until the last iteration. The regions inside
//! the enclosure then count its threads too.

use super::attributor::{Attributor, OpenRecording};
use crate::event::Quantity;
use crate::sys::procfs;
use crate::sys::translate::{self, Request, Translation};

pub(crate) struct Enclosure {
    attributor: Attributor,
    /// The translation keeps the totals, and must end before the recording does.
    region: Option<(Translation, OpenRecording)>,
    strangers: Vec<u32>,
}

/// Running totals of instructions, of which only differences have a meaning.
#[derive(Clone, Copy)]
pub(crate) struct Enclosed {
    pub all_threads: u64,
    pub other_threads: u64,
}

impl Enclosure {
    pub fn open(attributor: Attributor) -> Self {
        let mut enclosure = Self {
            attributor: attributor.inheriting(),
            region: None,
            strangers: Vec::new(),
        };
        enclosure.renew();
        enclosure
    }

    /// Starts afresh, unless that would lose a thread. A region inside takes longer the more code the
    /// enclosure has seen.
    pub fn renew(&mut self) {
        let threads = procfs::other_threads();
        let is_whole = self.region.is_some() && Self::totals().is_some();
        if !is_whole || threads.iter().all(|it| self.strangers.contains(it)) {
            self.region = None;
            self.strangers = threads;
            let recording = self.attributor.begin();
            self.region = Some((Translation::begin(instructions(true)), recording));
        }
    }

    /// The threads that were running before it, and so are not counted.
    pub fn strangers(&self) -> &[u32] {
        &self.strangers
    }

    /// `None` if this thread has no enclosure, or if its translation is suspended or has ended.
    // The same instructions must lie between the two readings in every call.
    #[inline(never)]
    pub fn totals() -> Option<Enclosed> {
        let read = |inherit| {
            let totals = translate::totals(instructions(inherit)).ok()?;
            Some(totals.values[Quantity::Instructions])
        };
        let (own, all) = (read(false)?, read(true)?);
        Some(Enclosed {
            all_threads: all,
            other_threads: all.wrapping_sub(own),
        })
    }
}

fn instructions(inherit: bool) -> Request {
    let quantities = [Quantity::Instructions].into_iter().collect();
    Request {
        quantities,
        inherit,
    }
}
