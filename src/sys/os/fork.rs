//! Telling whether this is still the process that opened a handle.
//!
//! It takes one load where the kernel wipes a page on fork. gVisor and QEMU's user mode do not, and
//! there it takes a system call.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::errno::Errno;
use super::page::Page;

/// Remembers a process. A forked child shares its descriptors, so an ioctl there would start or
/// stop the parent's counters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProcessMark {
    word: &'static AtomicUsize,
    generation: usize,
}

impl ProcessMark {
    /// Marks this process. That fails only on systems other than Linux.
    pub fn new() -> Result<Self, Errno> {
        // A child inherits this, so its number differs from that of every ancestor.
        static GENERATIONS: AtomicUsize = AtomicUsize::new(1);

        let word = wiped_word();
        if ptr::eq(word, &UNWIPED) {
            let generation = identity();
            return Ok(Self { word, generation });
        }
        let fresh = GENERATIONS.fetch_add(1, Relaxed);
        let generation = word
            .compare_exchange(0, fresh, AcqRel, Acquire)
            .err()
            .unwrap_or(fresh);
        Ok(Self { word, generation })
    }

    #[inline]
    pub fn is_forked(&self) -> bool {
        self.word.load(Relaxed) != self.generation && self.is_another_process()
    }

    #[cold]
    fn is_another_process(&self) -> bool {
        !ptr::eq(self.word, &UNWIPED) || identity() != self.generation
    }
}

/// Stands in for the wiped word. It stays 0, which is no generation.
static UNWIPED: AtomicUsize = AtomicUsize::new(0);

/// How many forks through libc lie between the first process and this one.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// The process id alone could be that of an ancestor that has exited, or is in another namespace.
/// The number of forks alone would miss a bare system call.
fn identity() -> usize {
    const PID_BITS: u32 = 22;
    FORKS.load(Relaxed) << PID_BITS | std::process::id() as usize
}

fn count_forks() {
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    if !IS_COUNTING.swap(true, Relaxed) {
        // SAFETY: the handler is a plain function, which libc forgets if this library is unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// One word for the whole process. It is published without a lock, which a fork could leave held.
fn wiped_word() -> &'static AtomicUsize {
    static WORD: AtomicPtr<AtomicUsize> = AtomicPtr::new(ptr::null_mut());

    if WORD.load(Acquire).is_null() {
        let Ok(page) = Page::wiped_on_fork() else {
            count_forks();
            return &UNWIPED;
        };
        if WORD
            .compare_exchange(ptr::null_mut(), page.as_ptr(), AcqRel, Acquire)
            .is_err()
        {
            // SAFETY: another thread's page won, so this one was never published.
            unsafe { page.unmap() };
        }
    }
    // SAFETY: the published page is aligned, initialized and never unmapped.
    unsafe { &*WORD.load(Acquire) }
}
