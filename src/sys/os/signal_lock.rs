//! A lock that a signal handler may take, and that a fork cannot leave held.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{process, thread};

use super::raw::change_mask;

/// A spin lock that holds its owner's pid, so that a forked child can tell a stale one.
pub(crate) struct SignalLock<T> {
    owner: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: `with` is the only way to the cell, and it holds the lock.
unsafe impl<T: Send> Sync for SignalLock<T> {}

impl<T> SignalLock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            owner: AtomicU32::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// The caller must not be being stepped. Signals are blocked, so no handler can want the lock too.
    pub fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mask = change_mask(libc::SIG_BLOCK, !0);
        let process = process::id();
        while self.owner.swap(process, Ordering::Acquire) == process {
            thread::yield_now();
        }
        // SAFETY: this thread holds the lock.
        let result = change(unsafe { &mut *self.value.get() });
        self.owner.store(0, Ordering::Release);
        if let Ok(mask) = mask {
            let _ = change_mask(libc::SIG_SETMASK, mask);
        }
        result
    }
}
