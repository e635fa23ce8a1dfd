//! The memory of a region's cache. No page of it is ever writable and executable at once.
//!
//! It is mapped as it fills, because reserved addresses would count against the program's limits.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{ptr, slice};

use arrayvec::ArrayVec;

use crate::sys::os::Errno;
use crate::sys::translate::engine::pages::{self, READ_EXECUTE, READ_WRITE};
use crate::sys::translate::engine::plots;
use crate::translate::host::PAGE_BYTES;
use crate::translate::layout::{Area, Data, Layout};
use crate::translate::placement::CachePlaces;

const MIB: u64 = 1 << 20;
/// An area grows by this much at a time.
const GROWTH: u64 = 64 << 10;
/// Changing the protection of this many more pages costs less than two more system calls.
const LARGEST_GAP: u64 = 64 * PAGE_BYTES;
/// How many pages after a write are made writable with it, for the code that follows.
const AHEAD: u64 = 4 * PAGE_BYTES;

/// The dispatcher needs a part of its stack. The handler of a program that steps itself runs there too.
/// It lies just below the data, so that the two are one mapping, and the gap to the next cache guards it.
const STACK_BYTES: u64 = 512 << 10;

/// It is never unmapped.
pub(crate) struct CacheMemory {
    pub layout: Layout,
    /// How many bytes of each area are mapped.
    mapped: [AtomicU64; Area::ALL.len()],
}

impl CacheMemory {
    /// Takes the first place near `program` that is free.
    pub fn new(program: u64) -> Result<Self, Errno> {
        // The program may have taken some.
        const ATTEMPTS: usize = 16;
        // With this many, mappings are scarcer than addresses, unless those have a limit.
        const MANY: u64 = 512;
        static TAKEN: AtomicU64 = AtomicU64::new(0);

        let mut failure = Errno(libc::ENOMEM);
        for _ in 0..ATTEMPTS {
            let number = TAKEN.fetch_add(1, Relaxed);
            if number == MANY {
                let _ = pages::reserve_plots();
            }
            let first_bytes = |area| match area {
                // The stubs then reach the copies, and the two are one mapping.
                Area::Stubs if plots::is_open() => {
                    Area::Stubs.offsets().end - Area::Stubs.offsets().start
                }
                _ => area.fixed_bytes(),
            };
            let memory = Self {
                layout: CachePlaces::near(program).nth_place(number),
                mapped: Default::default(),
            };
            if let Err(errno) = pages::map_at(memory.stack(), READ_WRITE) {
                failure = errno;
                continue;
            }
            match Area::ALL
                .into_iter()
                .try_for_each(|it| memory.map(it, first_bytes(it)))
            {
                Ok(()) => return Ok(memory),
                Err(errno) => failure = errno,
            }
            memory.unmap();
        }
        Err(failure)
    }

    /// For memory that nothing has come of.
    pub fn unmap(self) {
        for pages in Area::ALL
            .map(|area| self.mapped(area))
            .into_iter()
            .chain([self.stack()])
        {
            // SAFETY: the pages are this value's, and nothing borrows it.
            unsafe { pages::unmap(pages) };
        }
    }

    pub fn stack(&self) -> Range<u64> {
        self.layout.range().start - STACK_BYTES..self.layout.range().start
    }

    #[inline]
    pub fn data(&self) -> Data<'_> {
        let Range { start, end } = self.mapped(Area::Data);
        // SAFETY: the pages stay mapped and writable while `self` lives, and any bytes are valid words.
        let words = unsafe {
            slice::from_raw_parts(
                ptr::with_exposed_provenance(start as usize),
                (end - start) as usize / 8,
            )
        };
        let layout = self.layout;
        Data { layout, words }
    }

    /// The part of an area that is readable.
    #[inline]
    pub fn mapped(&self, area: Area) -> Range<u64> {
        let start = self.layout.area(area).start;
        start..start + self.mapped[area as usize].load(Acquire)
    }

    /// Only the thread that holds the translator grows its memory.
    pub fn grow(&self, area: Area, bytes: u64) -> Result<(), Errno> {
        let limit = match area {
            Area::Data => area.offsets().end,
            Area::Stubs => 4 * MIB,
            Area::Copies => 28 * MIB,
        };
        (bytes <= limit).then_some(()).ok_or(Errno(libc::ENOSPC))?;
        self.map(area, bytes)
    }

    fn map(&self, area: Area, bytes: u64) -> Result<(), Errno> {
        let protection = match area {
            Area::Data => READ_WRITE,
            Area::Stubs | Area::Copies => READ_EXECUTE,
        };
        let (mapped, bytes) = (self.mapped(area), bytes.next_multiple_of(GROWTH));
        if mapped.start + bytes > mapped.end {
            pages::map_at(mapped.end..mapped.start + bytes, protection)?;
            self.mapped[area as usize].store(bytes, Release);
        }
        Ok(())
    }
}

/// Writes code, and keeps its pages writable until it is sealed.
pub(crate) struct CodeWriter<'a> {
    memory: &'a CacheMemory,
    writable: ArrayVec<Range<u64>, 8>,
    outcome: Result<(), Errno>,
}

impl<'a> CodeWriter<'a> {
    /// # Safety
    /// Until it is sealed, no other may write to that memory, and no thread may run the pages that it
    /// writes to. What it is given to write must be code that is sound to run.
    pub unsafe fn new(memory: &'a CacheMemory) -> Self {
        Self {
            memory,
            writable: ArrayVec::new(),
            outcome: Ok(()),
        }
    }

    pub fn write(&mut self, address: u64, code: &[u8]) {
        let end = address + code.len() as u64;
        if !self
            .writable
            .iter()
            .any(|it| it.start <= address && end <= it.end)
        {
            self.outcome = self.outcome.and_then(|()| self.open(address..end));
        }
        if self.outcome.is_ok() {
            let place = ptr::with_exposed_provenance_mut(address as usize);
            // SAFETY: `open` has found the pages to be this cache's, and has made them writable.
            unsafe { ptr::copy_nonoverlapping(code.as_ptr(), place, code.len()) };
        }
    }

    /// After a failure, none of the copies may be run again.
    pub fn seal(&mut self) -> Result<(), Errno> {
        for pages in self.writable.drain(..) {
            // SAFETY: `open` found the pages to be this cache's.
            self.outcome = self
                .outcome
                .and(unsafe { pages::protect(pages, READ_EXECUTE) });
        }
        self.outcome
    }

    fn open(&mut self, bytes: Range<u64>) -> Result<(), Errno> {
        let areas = [Area::Stubs, Area::Copies].map(|area| self.memory.mapped(area));
        let area = (areas.into_iter()).find(|it| it.start <= bytes.start && bytes.end <= it.end);
        let area_end = area.ok_or(Errno(libc::ENOSPC))?.end;
        let start = bytes.start - bytes.start % PAGE_BYTES;
        let mut pages = start..area_end.min(bytes.end.next_multiple_of(PAGE_BYTES) + AHEAD);
        let is_near = |it: &Range<u64>| {
            it.start <= pages.end + LARGEST_GAP && pages.start <= it.end + LARGEST_GAP
        };
        if let Some(near) = self.writable.iter().position(is_near) {
            let near = self.writable.swap_remove(near);
            pages = near.start.min(pages.start)..near.end.max(pages.end);
        } else if self.writable.is_full() {
            self.seal()?;
        }
        self.writable.push(pages.clone());
        // SAFETY: the pages are this cache's, and the promise of `new` keeps threads out of them.
        unsafe { pages::protect(pages, READ_WRITE) }
    }
}
