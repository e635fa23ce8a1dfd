//! The memory of a thread's cache, which it shares with the supervisor.
//!
//! Both map it as it fills, because reserved addresses would count against their limits.

use std::ops::Range;

use crate::program::command::injection::Injection;
use crate::sys::Errno;
use crate::sys::trace::{SegmentId, SharedMemory, Tracee};
use crate::translate::host::{PAGE_BYTES, StoppedThread};
use crate::translate::layout::{Area, Data, Layout, Word};

/// Growing takes a stop, so an area grows by a quarter and this much more.
const HEADROOM: u64 = 128 << 10;

pub(in crate::program::command) struct Segment {
    /// The part of each area that is mapped, here as in the traced process.
    areas: [SharedMemory; Area::ALL.len()],
    /// Where it lies in the traced process.
    layout: Layout,
    /// With it another process can attach the memory. A file has none.
    pub id: Option<SegmentId>,
}

impl Segment {
    pub fn new(
        areas: [SharedMemory; Area::ALL.len()],
        layout: Layout,
        id: Option<SegmentId>,
    ) -> Self {
        Self { areas, layout, id }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn data(&self) -> Data<'_> {
        Data {
            layout: self.layout,
            words: self.areas[Area::Data as usize].words(),
        }
    }

    /// A mapping of its own for the page of [`Area::Data`] that holds `address`.
    pub(super) fn page_of(&self, address: u64) -> Result<SharedMemory, Errno> {
        let offset = address - self.layout.area(Area::Data).start;
        self.areas[Area::Data as usize].page_at(offset - offset % PAGE_BYTES)
    }

    /// The addresses that each area takes in the traced process.
    pub fn mapped(&self) -> impl Iterator<Item = Range<u64>> {
        Area::ALL.into_iter().map(|area| {
            let start = self.layout.area(area).start;
            start..start + self.bytes(area)
        })
    }

    pub fn bytes(&self, area: Area) -> u64 {
        self.areas[area as usize].bytes()
    }

    /// Maps at least that many bytes of an area.
    pub fn grow(&mut self, calls: &mut Injection, area: Area, bytes: u64) -> Result<(), Errno> {
        let (Range { start, end }, before) = (self.layout.area(area), self.bytes(area));
        let after = (bytes + bytes / 4 + HEADROOM)
            .next_multiple_of(PAGE_BYTES)
            .min(end - start);
        if after < bytes {
            return Err(Errno(libc::ENOSPC));
        }
        let memory = &mut self.areas[area as usize];
        memory.resize(after)?;
        let grown = calls.call(libc::SYS_mremap, [start, before, after]);
        grown
            .map(drop)
            .or_else(|errno| memory.resize(before).and(Err(errno)))
    }

    /// Makes the program's `mlockall`, which counts all that is mapped against its limit. So each area
    /// shrinks to a page meanwhile. Returns the call's result.
    pub(super) fn lock_all_else(&self, calls: &mut Injection, flags: u64) -> Result<i64, Errno> {
        for Range { start, end } in self.mapped() {
            calls.call(libc::SYS_mremap, [start, end - start, PAGE_BYTES])?;
        }
        let locked = calls.call(libc::SYS_mlockall, [flags]);
        for Range { start, end } in self.mapped() {
            calls.call(libc::SYS_munlock, [start, PAGE_BYTES])?;
            calls.call(libc::SYS_mremap, [start, PAGE_BYTES, end - start])?;
        }
        Ok(locked.map_or_else(|Errno(errno)| -i64::from(errno), u64::cast_signed))
    }

    pub(super) fn write(&mut self, address: u64, code: &[u8]) {
        let is_copy = address >= self.layout.area(Area::Copies).start;
        let area = if is_copy { Area::Copies } else { Area::Stubs };
        self.areas[area as usize].write((address - self.layout.area(area).start) as usize, code);
    }

    pub(super) fn stopped(&self, thread: Tracee) -> impl StoppedThread {
        Stopped(self, thread)
    }

    /// The word at an aligned address of the traced process, if that is in the segment.
    fn word_at(&self, address: u64) -> Option<&Word> {
        Area::ALL.into_iter().find_map(|area| {
            let offset = address.checked_sub(self.layout.area(area).start)?;
            self.areas[area as usize].words().get(offset as usize / 8)
        })
    }
}

/// A thread's memory, a word at a time. Only the words outside its segment take a system call.
struct Stopped<'a>(&'a Segment, Tracee);

impl Stopped<'_> {
    /// Hands `visit` each part of the bytes that lies in one aligned word, and its position among them.
    /// The word is written back if `visit` returns true.
    fn for_each_word(
        &self,
        address: u64,
        length: usize,
        mut visit: impl FnMut(&mut [u8], Range<usize>) -> bool,
    ) -> Option<()> {
        let mut done = 0;
        while done < length {
            let at = address.wrapping_add(done as u64);
            let (aligned, skipped) = (at - at % 8, at as usize % 8);
            let own = self.0.word_at(aligned);
            let mut word = (own.map(Word::get))
                .or_else(|| self.1.peek(aligned).ok())?
                .to_le_bytes();
            let part = (8 - skipped).min(length - done);
            if visit(&mut word[skipped..][..part], done..done + part) {
                let word = u64::from_le_bytes(word);
                own.map(|it| it.set(word))
                    .or_else(|| self.1.poke(aligned, word).ok())?;
            }
            done += part;
        }
        Some(())
    }
}

impl StoppedThread for Stopped<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let read = self.for_each_word(address, into.len(), |word, part| {
            into[part].copy_from_slice(word);
            false
        });
        read.is_some()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        let written = self.for_each_word(address, bytes.len(), |word, part| {
            word.copy_from_slice(&bytes[part]);
            true
        });
        written.is_some()
    }
}
