//! Who is using a translator of the pool.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use crate::sys::os::thread_id;
use crate::sys::translate::engine::process::procfs;

pub(crate) struct Membership {
    /// The thread that uses it and, during a `clone`, that thread's parent. It is free at 0.
    holders: AtomicU32,
    /// A thread that was still in its code when it gave it up, or 0. It holds it until it has exited.
    leaver: AtomicU32,
}

impl Membership {
    pub fn held() -> Self {
        Self {
            holders: AtomicU32::new(1),
            leaver: AtomicU32::new(0),
        }
    }

    #[inline]
    pub fn try_hold(&self) -> bool {
        self.holders.compare_exchange(0, 1, SeqCst, Relaxed).is_ok()
    }

    /// Whether a thread may be running in it.
    pub fn is_in_use(&self) -> bool {
        self.holders.load(SeqCst) > u32::from(self.leaver.load(Acquire) != 0)
    }

    pub fn add_holder(&self) {
        self.holders.fetch_add(1, Relaxed);
    }

    #[inline]
    pub fn release(&self) {
        self.holders.fetch_sub(1, Release);
    }

    /// For the dispatcher, which cannot release the stack that it is running on.
    pub fn release_at_thread_exit(&self) {
        self.leaver.store(thread_id(), Release);
    }

    /// Releases it for a thread that has exited since it gave it up.
    pub fn reclaim(&self) {
        let leaver = self.leaver.load(Acquire);
        if leaver != 0
            && procfs::is_gone(leaver)
            && self
                .leaver
                .compare_exchange(leaver, 0, AcqRel, Relaxed)
                .is_ok()
        {
            self.release();
        }
    }
}
