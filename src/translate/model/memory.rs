//! Three levels of data cache, a TLB, a prefetcher and the kernel's paging.
//!
//! Pages get their frames in the order in which they are first touched. So moving a mapping, as ASLR or
//! an unrelated allocation does, changes no conflict in the caches.

use std::ops::Range;

use allocator_api2::alloc::Allocator;
use allocator_api2::boxed::Box;
use allocator_api2::vec::Vec;
use arrayvec::ArrayVec;

use super::table::table;
use crate::translate::address_map::AddressMap;
use crate::translate::layout::PAGE_BYTES;
use crate::translate::weights::Incident;

pub(crate) const LINE_BYTES: u64 = 64;
const LINES_IN_A_PAGE: u64 = PAGE_BYTES / LINE_BYTES;
pub(super) const TLB_ENTRIES: u64 = 3072;
/// The prefetcher follows misses that are up to this many lines apart, even if their strides differ.
pub(super) const NEAR_LINES: u64 = 2;
/// It forgets a page after this many misses elsewhere.
pub(super) const STREAM_MISSES: u64 = 32;
/// Older mappings are taken to be in memory.
const MAX_MAPPINGS: usize = 1024;
const HINTS: usize = 4096;
/// No line has this number.
const NO_LINE: u64 = u64::MAX;

pub(crate) struct MemoryModel<A: Allocator> {
    /// Lines that are in the first level, by their low bits. This answers nearly every access.
    hints: Box<[u64; HINTS], A>,
    l1: CacheLevel<u64, 64, 8, A>,
    l2: CacheLevel<u32, 2048, 8, A>,
    l3: CacheLevel<u32, 32768, 16, A>,
    pages: AddressMap<TouchedPage, A, PAGE_BYTES>,
    frames: u32,
    l1_misses: u64,
    tlb_misses: u64,
    /// What the thread has mapped. All other memory is taken to have been touched before.
    mappings: Box<ArrayVec<Range<u64>, MAX_MAPPINGS>, A>,
}

struct TouchedPage {
    frame: u32,
    /// The line of its last miss, and how far that was from the one before.
    last_miss: (u8, i8),
    /// The number of first-level misses at which the prefetcher forgets it.
    followed_until: u64,
    /// The number of TLB misses at which it leaves the TLB.
    in_tlb_until: u64,
}

/// A set-associative cache that replaces its oldest line, so that a hit changes nothing.
struct CacheLevel<Tag, const SETS: usize, const WAYS: usize, A: Allocator>(Vec<[Tag; WAYS], A>);

impl<Tag: Copy + PartialEq, const SETS: usize, const WAYS: usize, A: Allocator>
    CacheLevel<Tag, SETS, WAYS, A>
{
    /// Sets are made as they are needed, since a small program has no use for most of the last level.
    fn make_room(&mut self, lines: usize, empty: Tag) -> Option<()> {
        let more = lines.min(SETS).saturating_sub(self.0.len());
        self.0.try_reserve(more).ok()?;
        self.0.resize(self.0.len() + more, [empty; WAYS]);
        Some(())
    }

    /// After a miss, the line is there, and the one that it replaced is returned.
    #[inline]
    fn access(&mut self, line: u64, tag: Tag) -> Result<(), Tag> {
        let set = &mut self.0[line as usize % SETS];
        // With no early exit, the comparisons need no branch.
        if set.iter().fold(false, |has, it| has | (*it == tag)) {
            return Ok(());
        }
        let old = *set;
        *set = std::array::from_fn(|way| way.checked_sub(1).map_or(tag, |newer| old[newer]));
        Err(old[WAYS - 1])
    }
}

impl<A: Allocator + Default> MemoryModel<A> {
    /// `None`, here and below, means that there is no memory for the model.
    pub fn new() -> Option<Self> {
        let mut l1 = CacheLevel(Vec::new_in(A::default()));
        l1.make_room(usize::MAX, NO_LINE)?;
        Some(Self {
            hints: table(NO_LINE)?,
            l1,
            l2: CacheLevel(Vec::new_in(A::default())),
            l3: CacheLevel(Vec::new_in(A::default())),
            pages: AddressMap::default(),
            frames: 0,
            l1_misses: 0,
            tlb_misses: 0,
            mappings: Box::try_new_in(ArrayVec::new_const(), A::default()).ok()?,
        })
    }
}

impl<A: Allocator> MemoryModel<A> {
    /// A quick test. If it holds, [`access`](Self::access) would do nothing.
    #[inline]
    pub fn is_sure_to_hit(&self, address: u64) -> bool {
        let line = address / LINE_BYTES;
        self.hints[line as usize % HINTS] == line
    }

    #[inline]
    pub fn access(&mut self, address: u64, mut note: impl FnMut(Incident)) -> Option<()> {
        let line = address / LINE_BYTES;
        self.hints[line as usize % HINTS] = line;
        let Err(replaced) = self.l1.access(line, line) else {
            return Some(());
        };
        let hint = &mut self.hints[replaced as usize % HINTS];
        *hint = if *hint == replaced { NO_LINE } else { *hint };

        let start = address - address % PAGE_BYTES;
        let page = match self.pages.get_mut(&start) {
            Some(page) => page,
            None => {
                self.add_page(start, &mut note)?;
                self.pages.get_mut(&start)?
            }
        };
        if page.in_tlb_until <= self.tlb_misses {
            self.tlb_misses += 1;
            page.in_tlb_until = self.tlb_misses + TLB_ENTRIES;
            note(Incident::TlbMiss);
        }
        let in_page = (line % LINES_IN_A_PAGE) as u8;
        let (last, before) = page.last_miss;
        let stride = match self.l1_misses < page.followed_until {
            true => in_page as i8 - last as i8,
            false => 0,
        };
        let is_near = u64::from(stride.unsigned_abs()) <= NEAR_LINES;
        let is_prefetched = stride != 0 && (is_near || stride == before);
        self.l1_misses += 1;
        (page.last_miss, page.followed_until) = ((in_page, stride), self.l1_misses + STREAM_MISSES);

        let physical = u64::from(page.frame) * LINES_IN_A_PAGE + u64::from(in_page);
        let [miss, prefetch] = if self.l2.access(physical, page.frame).is_ok() {
            [Incident::MissToL2, Incident::PrefetchFromL2]
        } else if self.l3.access(physical, page.frame).is_ok() {
            [Incident::MissToL3, Incident::PrefetchFromL3]
        } else {
            [Incident::MissToMemory, Incident::PrefetchFromMemory]
        };
        note(if is_prefetched { prefetch } else { miss });
        Some(())
    }

    pub fn empty_first_level(&mut self) {
        self.l1.0.as_flattened_mut().fill(NO_LINE);
        self.hints.fill(NO_LINE);
    }

    /// The kernel has put untouched pages there.
    pub fn map(&mut self, range: Range<u64>) {
        self.forget_pages(&range);
        let range = range.start - range.start % PAGE_BYTES..range.end;
        let covers = |it: &Range<u64>| it.start <= range.start && range.end <= it.end;
        if range.is_empty() || self.mappings.iter().any(covers) {
            return;
        } else if self.mappings.is_full() {
            self.mappings.remove(0);
        }
        self.mappings.push(range);
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        self.forget_pages(&range);
        (self.mappings).retain(|it| it.start < range.start || range.end < it.end);
    }

    #[cold]
    fn add_page(&mut self, start: u64, note: &mut impl FnMut(Incident)) -> Option<()> {
        let frame = self.frames;
        self.frames = (frame + 1) % u32::MAX;
        let lines = (frame as usize + 1) * LINES_IN_A_PAGE as usize;
        self.l2.make_room(lines, u32::MAX)?;
        self.l3.make_room(lines, u32::MAX)?;
        self.pages.try_reserve(1).ok()?;
        let page = TouchedPage {
            frame,
            last_miss: (0, 0),
            followed_until: 0,
            in_tlb_until: 0,
        };
        self.pages.insert(start, page);
        if self.mappings.iter().rev().any(|it| it.contains(&start)) {
            note(Incident::PageFault);
        }
        Some(())
    }

    fn forget_pages(&mut self, range: &Range<u64>) {
        let (before, first) = (self.pages.len(), range.start - range.start % PAGE_BYTES);
        if range.end.saturating_sub(first) / PAGE_BYTES > before as u64 {
            (self.pages).retain(|start, _| !(first..range.end).contains(start));
        } else {
            let starts = (first..range.end).step_by(PAGE_BYTES as usize);
            starts.for_each(|start| _ = self.pages.remove(&start));
        }
        if self.pages.len() == before {
            return;
        }
        for line in self.l1.0.as_flattened_mut() {
            if (first / LINE_BYTES..range.end.div_ceil(PAGE_BYTES) * LINES_IN_A_PAGE).contains(line)
            {
                self.hints[*line as usize % HINTS] = NO_LINE;
                *line = NO_LINE;
            }
        }
    }
}
