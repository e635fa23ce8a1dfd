//! The address spaces of a command, each with the caches of its threads.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use crate::program::command::cache::ThreadCache;
use crate::program::command::loader::Places;
use crate::program::command::memory::{Memory, overlap};
use crate::sys::trace::Tracee;

/// Threads share one, and so does the child of a `vfork`.
pub(super) type SharedSpace = Rc<RefCell<Space>>;

pub(super) struct Space {
    pub memory: Memory,
    pub places: Places,
    pub caches: Vec<ThreadCache>,
}

impl Space {
    pub fn open(thread: Tracee) -> io::Result<SharedSpace> {
        let memory = Memory::open(thread)?;
        Ok(Rc::new(RefCell::new(Self {
            places: Places::near(memory.first_code()),
            memory,
            caches: Vec::new(),
        })))
    }

    pub fn has_cache_in(&self, range: &Range<u64>) -> bool {
        self.caches.iter().any(|cache| {
            let layout = cache.data().layout;
            overlap(range, &layout.range())
                || (cache.line.is_some() && overlap(range, &layout.board()))
        })
    }

    /// Call it after `thread` has changed the mappings in these ranges.
    pub fn notice_changes(&mut self, thread: Tracee, ranges: &[Range<u64>]) -> io::Result<()> {
        for range in ranges {
            self.caches
                .iter_mut()
                .for_each(|cache| cache.notice_change(range));
        }
        let stale = self.caches.iter().filter(|cache| cache.copies.is_stale());
        for other in stale
            .filter_map(|cache| cache.user)
            .filter(|user| *user != thread)
        {
            // One that has been killed needs no telling.
            let _ = other.interrupt();
        }
        self.memory.read_mappings(thread)
    }
}
