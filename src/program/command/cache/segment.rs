//! The memory of a thread's cache, which it shares with the supervisor.

use crate::sys::trace::{SharedMemory, Tracee, mask_of};
use crate::translate::host::StoppedThread;
use crate::translate::layout::{Area, Data, Layout, Slot, Word};

pub(in crate::program::command) struct Segment {
    memory: SharedMemory,
    /// Where it lies in the traced process.
    layout: Layout,
}

impl Segment {
    pub fn new(memory: SharedMemory, layout: Layout) -> Self {
        let segment = Self { memory, layout };
        (segment.data()).set(Slot::TrapMask, !mask_of(&[libc::SIGTRAP]));
        segment
    }

    pub fn data(&self) -> Data<'_> {
        Data {
            layout: self.layout,
            words: &self.memory.words()[..Area::Data.offsets().end as usize / 8],
        }
    }

    pub(super) fn write(&mut self, address: u64, bytes: &[u8]) {
        (self.memory).write((address - self.layout.range().start) as usize, bytes);
    }

    pub(super) fn stopped(&self, thread: Tracee) -> impl StoppedThread {
        Stopped(self, thread)
    }

    /// The word at an aligned address of the traced process, if that is in the segment.
    fn word_at(&self, address: u64) -> Option<&Word> {
        let offset = address.checked_sub(self.layout.range().start)?;
        self.memory.words().get(offset as usize / 8)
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
        mut visit: impl FnMut(&mut [u8], std::ops::Range<usize>) -> bool,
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
