//! The traced program as the translator sees it, and the pages that copies were made from.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::segment::Segment;
use crate::functions::FileOffset;
use crate::program::command::executions::CommandRuns;
use crate::program::command::injection::Injection;
use crate::program::command::memory::{Memory, SharedTraceeMemory};
use crate::program::command::tracer::Tracer;
use crate::sys::trace::Tracee;
use crate::translate::allocators::SizeArguments;
use crate::translate::host::{Host, PAGE_BYTES, Trust};
use crate::translate::layout::{Area, Data, Slot};
use crate::translate::weights::Work;

/// What a cache has only while its thread is stopped. It needs that to grow, to be emptied, and to
/// take code from a new file.
pub(in crate::program::command) struct Stop<'a> {
    pub thread: Tracee,
    pub tracer: &'a mut Tracer,
    pub executions: &'a mut CommandRuns,
}

/// What has happened to some pages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::program::command) enum Change {
    /// They are still the same part of the same file, or of none.
    Protection,
    Mapping,
    /// They are the same, and are no longer guarded.
    Unguarding,
}

/// That is about a fifth of a millisecond.
const CHECKS_PER_SAMPLE: u64 = 1 << 16;

type SourcePage = Arc<[u8; PAGE_BYTES as usize]>;

#[derive(Default)]
pub(super) struct UsedPages {
    pages: BTreeMap<u64, UsedPage>,
    /// Those of an earlier process, which this one has not mapped as code so far.
    unconfirmed: BTreeMap<u64, UsedPage>,
    /// The generation of the mappings in which they were last looked for.
    confirmed_in: u64,
    /// The pages whose copies are yet to be discarded.
    revoked: BTreeMap<u64, Change>,
    /// The page that was read last. It is not kept from one request to the next if it is checked.
    latest: Option<(u64, Trust, SourcePage)>,
    /// The last answer of `place_of`, which is asked about each instruction in turn.
    last_place: Cell<Option<(u64, FileOffset)>>,
}

struct UsedPage {
    /// `None` once its copies are discarded. Their counts still need its place.
    trust: Option<Trust>,
    /// Whether it is revocable only by a guard. It has checked copies too, then.
    is_guarded: bool,
    place: Option<FileOffset>,
    inode: u64,
    /// Checked code is not kept.
    bytes: Option<SourcePage>,
}

/// The kinds of code that copies were made from in some range.
#[derive(Default)]
pub(super) struct Touched {
    pub fixed: bool,
    pub other: bool,
}

impl UsedPages {
    pub fn notice(&mut self, range: &Range<u64>, change: Change) -> Touched {
        let (first, mut touched) = (range.start - range.start % PAGE_BYTES, Touched::default());
        for (start, page) in self.pages.range_mut(first..range.end.max(first)) {
            match page.trust {
                _ if page.is_guarded => {
                    (page.trust, page.bytes) = (Some(Trust::Checked), None);
                    (page.is_guarded, touched.other) = (false, true);
                    self.revoked.insert(*start, Change::Unguarding);
                }
                _ if change == Change::Unguarding => {}
                Some(Trust::Fixed) => touched.fixed = true,
                Some(Trust::Checked) => touched.other = true,
                None if change == Change::Protection => {}
                Some(Trust::Revocable) | None => {
                    (page.trust, page.bytes, touched.other) = (None, None, true);
                    self.revoked.insert(*start, change);
                }
            }
        }
        self.latest = None;
        touched
    }

    pub fn are_all_fixed_in_files(&self) -> bool {
        (self.pages.values()).all(|it| it.trust == Some(Trust::Fixed) && it.place.is_some())
    }

    /// Call it when the cache goes to another process.
    pub fn doubt_all(&mut self) {
        self.unconfirmed.append(&mut self.pages);
        (self.confirmed_in, self.latest) = (0, None);
        self.last_place.take();
    }

    pub fn is_unconfirmed(&self, address: u64) -> bool {
        self.unconfirmed
            .contains_key(&(address - address % PAGE_BYTES))
    }

    pub fn needs_confirming(&self, memory: &Memory) -> bool {
        !self.unconfirmed.is_empty() && self.confirmed_in != memory.generation
    }

    /// Takes over the earlier process's pages that are code in this one. Returns their starts, in order,
    /// unless one of them differs.
    pub fn confirm(&mut self, memory: &mut Memory, stop: &mut Stop) -> Option<Vec<u64>> {
        self.confirmed_in = memory.generation;
        let mapped = self
            .unconfirmed
            .keys()
            .filter(|it| memory.trust_at(**it).is_some());
        let mapped = Vec::from_iter(mapped.copied());
        let mut bytes = [0; PAGE_BYTES as usize];
        for &start in &mapped {
            let mut page = self.unconfirmed.remove(&start)?;
            let is_same = (page.trust, page.inode)
                == (memory.trust_at(start), memory.inode_at(start))
                && memory.read(start, &mut bytes)
                && page.bytes.as_deref() == Some(&bytes);
            is_same.then_some(())?;
            page.place = memory.try_place_of(start, Some((stop.thread, stop.executions)))?;
            self.pages.insert(start, page);
        }
        Some(mapped)
    }

    pub fn has_revoked(&self) -> bool {
        !self.revoked.is_empty()
    }

    pub fn place_of(&self, address: u64) -> Option<FileOffset> {
        let start = address - address % PAGE_BYTES;
        let known = self.last_place.get().filter(|it| it.0 == start);
        let page = known
            .map(|it| it.1)
            .or_else(|| self.pages.get(&start)?.place)?;
        self.last_place.set(Some((start, page)));
        let offset = page.offset + address % PAGE_BYTES;
        Some(FileOffset { offset, ..page })
    }
}

pub(super) struct CommandHost<'a> {
    pub segment: &'a mut Segment,
    pub used: &'a mut UsedPages,
    pub memory: &'a SharedTraceeMemory,
    pub stop: Option<Stop<'a>>,
    /// The address of an instruction that makes a system call.
    pub syscall: u64,
    pub is_posing: bool,
}

impl CommandHost<'_> {
    #[inline]
    fn page(&mut self, start: u64, trust: Trust) -> Option<&SourcePage> {
        if (self.used.latest.as_ref()).is_none_or(|it| it.0 != start) {
            self.used.latest = Some(self.find_page(start)?);
        }
        let (_, own_trust, page) = self.used.latest.as_ref()?;
        // A block may reach from or into a page that is not guarded.
        let is_guarded = || self.used.pages.get(&start).is_some_and(|it| it.is_guarded);
        (*own_trust == trust || (trust == Trust::Checked && is_guarded())).then_some(page)
    }

    fn guard_page(&mut self, start: u64) -> Option<()> {
        let used = self.used.pages.get_mut(&start)?;
        if !used.is_guarded {
            let memory = &mut *self.memory.lock();
            let (guard, mapping) = memory.guard_of(start)?;
            let mut page = Arc::new([0; PAGE_BYTES as usize]);
            (guard.sample(mapping, start) && memory.read(start, Arc::get_mut(&mut page)?))
                .then_some(())?;
            (used.trust, used.bytes, used.is_guarded) = (Some(Trust::Revocable), Some(page), true);
            self.used.latest = None;
        }
        Some(())
    }

    fn find_page(&mut self, start: u64) -> Option<(u64, Trust, SourcePage)> {
        let known = self.used.pages.get(&start);
        let known_trust = known.and_then(|it| it.trust);
        if let Some((trust, kept)) = known_trust.zip(known.and_then(|it| it.bytes.as_ref())) {
            return Some((start, trust, Arc::clone(kept)));
        }
        let memory = &mut *self.memory.lock();
        let trust = known_trust.unwrap_or(memory.trust_at(start)?);
        let files = (self.stop.as_mut()).map(|it| (it.thread, &mut *it.executions));
        let place = memory.try_place_of(start, files)?;
        if place.is_none() {
            (memory.caches_of_generated_code).insert(self.segment.layout().range().start);
        }
        let mut page = Arc::new([0; PAGE_BYTES as usize]);
        memory.read(start, Arc::get_mut(&mut page)?).then_some(())?;
        let used = UsedPage {
            trust: Some(trust),
            is_guarded: false,
            place,
            inode: memory.inode_at(start),
            bytes: (trust != Trust::Checked).then(|| Arc::clone(&page)),
        };
        self.used.pages.insert(start, used);
        self.used.last_place.take();
        Some((start, trust, page))
    }
}

impl Drop for CommandHost<'_> {
    fn drop(&mut self) {
        self.used.latest.take_if(|it| it.1 == Trust::Checked);
    }
}

impl Host for CommandHost<'_> {
    fn data(&self) -> Data<'_> {
        self.segment.data()
    }

    fn make_room(&mut self, area: Area, bytes: u64) -> bool {
        bytes <= self.segment.bytes(area)
            || self.stop.as_mut().is_some_and(|stop| {
                let grow = |calls: &mut Injection| self.segment.grow(calls, area, bytes);
                stop.tracer.inject(stop.thread, self.syscall, grow).is_ok()
            })
    }

    fn write_code(&mut self, address: u64, code: &[u8]) {
        self.segment.write(address, code);
    }

    fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool {
        let offset = (address % PAGE_BYTES) as usize;
        let page = self.page(address - offset as u64, trust);
        let bytes = page.and_then(|page| page.get(offset..offset + into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }

    fn read_data(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.memory.lock().read(address, into)
    }

    fn sources_hold(&mut self) -> bool {
        let memory = self.memory.lock();
        let mut checked = (self.used.pages.iter()).filter(|it| it.1.trust == Some(Trust::Checked));
        checked.all(|(start, _)| memory.trust_at(*start).is_some_and(|it| it != Trust::Fixed))
    }

    fn may_guard(&mut self, address: u64) -> bool {
        self.memory.lock().guard_of(address).is_some()
    }

    fn guard(&mut self, address: u64) -> bool {
        self.data().set(Slot::ChecksUntilSample, CHECKS_PER_SAMPLE);
        self.guard_page(address - address % PAGE_BYTES).is_some()
    }

    fn next_revoked(&mut self) -> Option<u64> {
        let (page, change) = self.used.revoked.pop_last()?;
        if change == Change::Mapping {
            self.used.pages.remove(&page);
            self.used.last_place.take();
        }
        Some(page)
    }

    fn needs_settling(&self) -> bool {
        self.used.revoked.values().any(|it| *it == Change::Mapping)
    }

    fn settle(&mut self, address: u64, work: Work, runs: u64) {
        if let Some(stop) = &mut self.stop {
            (stop.executions).add(|| self.used.place_of(address), work, runs);
        }
    }

    fn allocator_at(&mut self, address: u64) -> Option<SizeArguments> {
        self.memory.lock().allocator_at(address)
    }

    fn function_around(&mut self, address: u64) -> Range<u64> {
        // Reading the page makes its file known.
        self.page(address - address % PAGE_BYTES, Trust::Fixed);
        (self.memory.lock().function_at(address)).map_or(0..u64::MAX, |it| it.0)
    }

    fn forget_sources(&mut self) {
        *self.used = UsedPages::default();
    }

    fn poses_as_cpu(&self) -> bool {
        self.is_posing
    }
}
