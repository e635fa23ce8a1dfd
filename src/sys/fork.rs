//! Telling, with one load, whether this is still the process that opened a handle.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::Errno;
use super::memory::Page;

/// Remembers a process. A forked child shares its descriptors, so an ioctl there would start or
/// stop the parent's counters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProcessMark {
    word: &'static AtomicUsize,
    generation: usize,
}

impl ProcessMark {
    pub fn new() -> Result<Self, Errno> {
        // A child inherits this, so its number differs from that of every ancestor.
        static GENERATIONS: AtomicUsize = AtomicUsize::new(1);

        let word = wiped_word()?;
        let fresh = GENERATIONS.fetch_add(1, Relaxed);
        let generation = word
            .compare_exchange(0, fresh, AcqRel, Acquire)
            .err()
            .unwrap_or(fresh);
        Ok(Self { word, generation })
    }

    #[inline]
    pub fn is_forked(&self) -> bool {
        self.word.load(Relaxed) != self.generation
    }
}

/// One word for the whole process. It is published without a lock, which a fork could leave held.
fn wiped_word() -> Result<&'static AtomicUsize, Errno> {
    static WORD: AtomicPtr<AtomicUsize> = AtomicPtr::new(ptr::null_mut());

    if WORD.load(Acquire).is_null() {
        let page = Page::wiped_on_fork()?;
        if WORD
            .compare_exchange(ptr::null_mut(), page.as_ptr(), AcqRel, Acquire)
            .is_err()
        {
            // SAFETY: another thread's page won, so this one was never published.
            unsafe { page.unmap() };
        }
    }
    // SAFETY: the published page is aligned, initialized and never unmapped.
    Ok(unsafe { &*WORD.load(Acquire) })
}
