//! The address spaces of a command, each with the caches of its threads.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use crate::program::command::cache::ThreadCache;
use crate::program::command::loader::Places;
use crate::program::command::memory::{Memory, WriteTarget, WrittenFiles, overlap};
use crate::sys::trace::Tracee;
use crate::translate::host::Trust;

/// Threads share one, and so does the child of a `vfork`.
pub(super) type SharedSpace = Rc<RefCell<Space>>;

pub(super) struct Space {
    pub memory: Memory,
    pub places: Places,
    pub caches: Vec<ThreadCache>,
    /// Whether it has had a child, or a signal that it ignores.
    pub may_ignore_signals: bool,
}

impl Space {
    pub fn open(thread: Tracee, written: &Rc<RefCell<WrittenFiles>>) -> io::Result<SharedSpace> {
        let memory = Memory::open(thread, Rc::clone(written))?;
        Ok(Rc::new(RefCell::new(Self {
            places: Places::near(memory.first_code()),
            memory,
            caches: Vec::new(),
            may_ignore_signals: false,
        })))
    }

    pub fn has_cache_in(&self, range: &Range<u64>) -> bool {
        self.caches.iter().any(|cache| {
            let board = cache.line.as_ref().map(|_| cache.data().layout.board());
            (cache.segment.mapped().chain(board)).any(|it| overlap(range, &it))
        })
    }

    /// Call it after `thread` has changed the mappings in these ranges, and has let `protected` run.
    pub fn notice_remap(
        &mut self,
        thread: Tracee,
        changes: &[Range<u64>],
        protected: Option<Range<u64>>,
    ) -> io::Result<()> {
        let was_writable = |it: &Range<u64>| self.memory.trust_at(it.start) != Some(Trust::Fixed);
        let patched = protected.filter(was_writable);
        self.discard_copies(thread, changes);
        self.memory.read_mappings(thread)?;
        patched.map_or(Ok(()), |range| self.memory.note_patch(thread, &range))
    }

    /// `opener` is the thread that can write now, and `member` is any thread of this space.
    pub fn notice_writer(&mut self, opener: Tracee, member: Tracee, writer: WriteTarget) {
        let exposed = self.memory.expose_to(writer);
        if !exposed.is_empty() {
            self.discard_copies(opener, &exposed);
            // This fails only for a process that is ending.
            let _ = self.memory.read_mappings(member);
        }
    }

    fn discard_copies(&mut self, stopped: Tracee, ranges: &[Range<u64>]) {
        for cache in &mut self.caches {
            ranges.iter().for_each(|range| cache.notice_change(range));
            if let Some(user) = (cache.user).filter(|it| *it != stopped && cache.copies.is_stale())
            {
                // One that has been killed needs no telling.
                let _ = user.interrupt();
            }
        }
    }
}
