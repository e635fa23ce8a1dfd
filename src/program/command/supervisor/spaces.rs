//! The address spaces of a command, each with the caches of its threads.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::thread::available_parallelism;

use parking_lot::{Mutex, MutexGuard};

use super::tenure::Lending;
use crate::program::command::cache::{self, Change, ProcessKind, SharedCache, ThreadCache};
use crate::program::command::loader::Places;
use crate::program::command::memory::{
    Memory, SharedTraceeMemory, WriteTarget, WrittenFiles, is_unchecked, overlap,
};
use crate::sys::trace::Tracee;
use crate::translate::syscalls::{Remap, Syscall};

/// Threads share one, and so does the child of a `vfork`.
pub(super) type SharedSpace = Rc<RefCell<Space>>;

pub(super) struct Space {
    pub memory: SharedTraceeMemory,
    pub places: Places,
    /// By the address at which each starts.
    caches: BTreeMap<u64, SharedCache>,
    /// Those whose threads have ended.
    pub free_caches: Vec<SharedCache>,
    /// Those of an earlier process of its kind, which it has not mapped yet.
    pub spare_caches: VecDeque<SharedCache>,
    pub kind: ProcessKind,
    /// Whether it has had a child, or a signal that it ignores.
    pub may_ignore_signals: bool,
    pub lending: Lending,
    /// Whether it is too late to open a guard.
    pub is_past_guarding: bool,
}

/// A call that may change the mappings of code.
pub(super) struct CodeRemap {
    pub changes: Vec<Range<u64>>,
    /// The pages and their new protection, if the call changes nothing else.
    pub protects: Option<(Range<u64>, i32)>,
}

impl CodeRemap {
    /// `None` if the call concerns no code.
    pub fn of(call: &Syscall, remap: &Remap, memory: &Memory) -> Option<Self> {
        let changes = remap.changed().filter(|it| memory.has_code_in(it));
        // A System V segment is never fixed code, so its first page can stand for it.
        let changes = Vec::from_iter(changes.map(|range| match call.number {
            libc::SYS_shmdt => range.start..range.start + 1,
            _ => range.clone(),
        }));
        let protects = remap.protects();
        (!changes.is_empty() || remap.adds_code).then_some(Self { changes, protects })
    }
}

impl Space {
    pub fn new(memory: Memory, kind: ProcessKind) -> SharedSpace {
        Rc::new(RefCell::new(Self {
            places: Places::near(kind.program.1),
            spare_caches: cache::take_spares(kind),
            kind,
            lending: Lending::default(),
            is_past_guarding: false,
            memory: Arc::new(Mutex::new(memory)),
            caches: BTreeMap::new(),
            free_caches: Vec::new(),
            may_ignore_signals: false,
        }))
    }

    /// Call it when no process has its caches mapped any more.
    pub fn keep_spares(self) {
        // Each later cache lies lower.
        let own = self.caches.into_values().rev();
        cache::keep_spares(self.kind, own.chain(self.spare_caches));
    }

    pub fn caches(&self) -> impl Iterator<Item = MutexGuard<'_, ThreadCache>> {
        self.caches.values().map(|it| it.lock())
    }

    pub fn add_cache(&mut self, cache: &SharedCache) {
        let start = cache.lock().data().layout.range().start;
        self.caches.insert(start, Arc::clone(cache));
        self.memory.lock().caches.insert(start);
    }

    /// A cache that a new thread can do with until it runs, if there are so many that it should borrow.
    pub fn cache_if_crowded(&self) -> Option<SharedCache> {
        static CROWD: LazyLock<usize> =
            LazyLock::new(|| 16 + 2 * available_parallelism().map_or(1, usize::from));
        let any = self.caches.values().next();
        any.filter(|_| self.caches.len() >= *CROWD).cloned()
    }

    pub fn has_cache_in(&self, range: &Range<u64>) -> bool {
        let below = self.caches.range(..range.end).rev().map(|it| it.1.lock());
        below
            .take_while(|it| range.start < it.data().layout.board().end)
            .any(|cache| {
                let board = cache.line.as_ref().map(|_| cache.data().layout.board());
                (cache.segment.mapped().chain(board)).any(|it| overlap(range, &it))
            })
    }

    /// Call it after `thread` has made such a call.
    pub fn notice_remap(
        &self,
        thread: Tracee,
        remap: &CodeRemap,
        has_succeeded: bool,
        written: &mut WrittenFiles,
    ) -> io::Result<()> {
        // The mappings come first, or a worker could copy a page after its copies were discarded.
        let followed = self.follow_remap(thread, remap, has_succeeded, written);
        let change = remap
            .protects
            .as_ref()
            .map_or(Change::Mapping, |_| Change::Protection);
        if self.discard_copies(Some(thread), &remap.changes, change) {
            self.memory.lock().has_lost_code = true;
        }
        followed
    }

    fn follow_remap(
        &self,
        thread: Tracee,
        remap: &CodeRemap,
        has_succeeded: bool,
        written: &mut WrittenFiles,
    ) -> io::Result<()> {
        let memory = &mut *self.memory.lock();
        let Some((range, protection)) = &remap.protects else {
            return memory.read_mappings(thread, written);
        };
        if has_succeeded && memory.code.follow(range, *protection) {
            return Ok(());
        }
        let was_writable = !is_unchecked(memory.trust_at(range.start));
        memory.read_mappings(thread, written)?;
        match was_writable && protection & libc::PROT_EXEC != 0 {
            true => memory.note_patch(thread, range, written),
            false => Ok(()),
        }
    }

    /// `opener` is the thread that can write now, and `member` is any thread of this space.
    pub fn notice_writer(
        &self,
        opener: Tracee,
        member: Tracee,
        writer: WriteTarget,
        written: &WrittenFiles,
    ) {
        let exposed = self.memory.lock().expose_to(writer);
        if !exposed.is_empty() {
            // This fails only for a process that is ending.
            let _ = self.memory.lock().read_mappings(member, written);
            self.discard_copies(Some(opener), &exposed, Change::Protection);
        }
    }

    /// Returns whether any cache must be emptied.
    pub fn discard_copies(
        &self,
        stopped: Option<Tracee>,
        ranges: &[Range<u64>],
        change: Change,
    ) -> bool {
        let mut is_any_stale = false;
        for mut cache in self.caches().take_while(|_| !ranges.is_empty()) {
            ranges
                .iter()
                .for_each(|range| cache.notice_change(range, change));
            is_any_stale |= cache.copies.is_stale();
            if let Some(user) =
                (cache.user).filter(|it| Some(*it) != stopped && cache.must_be_left())
            {
                // One that has been killed needs no telling.
                let _ = user.interrupt();
            }
        }
        is_any_stale
    }
}
