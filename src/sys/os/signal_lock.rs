//! A lock that a signal handler may take, and that a fork cannot leave held.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::{process, thread};

use super::raw::{Mask, change_mask};

/// A spin lock that holds its owner's pid, so that a forked child can tell a stale one.
///
/// The thread that held a stale lock may have been halfway through a change, so the child starts again
/// from the default value.
pub(crate) struct SignalLock<T> {
    owner: AtomicU32,
    was_reset: AtomicBool,
    /// The signals whose handlers may want the lock too, or may never return.
    blocked: Mask,
    value: UnsafeCell<T>,
}

// SAFETY: `with` is the only way to the cell, and it holds the lock.
unsafe impl<T: Send> Sync for SignalLock<T> {}

impl<T> SignalLock<T> {
    pub const fn new(value: T, blocked: Mask) -> Self {
        Self {
            owner: AtomicU32::new(0),
            was_reset: AtomicBool::new(false),
            blocked,
            value: UnsafeCell::new(value),
        }
    }

    /// False if a fork has cost it its value, or will when it is next taken.
    pub fn is_intact(&self) -> bool {
        let owner = self.owner.load(Ordering::Acquire);
        (owner == 0 || owner == process::id()) && !self.was_reset.load(Ordering::Relaxed)
    }
}

impl<T: Default> SignalLock<T> {
    /// If it blocks SIGTRAP, the caller must not be being stepped.
    pub fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mask = change_mask(libc::SIG_BLOCK, self.blocked);
        let process = process::id();
        loop {
            match self.owner.swap(process, Ordering::Acquire) {
                0 => break,
                owner if owner == process => thread::yield_now(),
                _ => break self.reset(),
            }
        }
        // SAFETY: this thread holds the lock.
        let result = change(unsafe { &mut *self.value.get() });
        self.owner.store(0, Ordering::Release);
        if let Ok(mask) = mask {
            let _ = change_mask(libc::SIG_SETMASK, mask);
        }
        result
    }

    // A value may be large, and a handler's stack small.
    #[cold]
    #[inline(never)]
    fn reset(&self) {
        self.was_reset.store(true, Ordering::Relaxed);
        // SAFETY: the caller holds the lock. The old value is neither read nor dropped.
        unsafe { self.value.get().write(T::default()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_another_process_was_changing_is_never_handed_out() {
        let lock = SignalLock::new(Some(7), 0);
        assert_eq!((lock.with(|it| *it), lock.is_intact()), (Some(7), true));
        lock.owner.store(process::id() + 1, Ordering::Relaxed);
        assert!(!lock.is_intact());
        assert_eq!((lock.with(|it| *it), lock.is_intact()), (None, false));
    }
}
