//! A pointer to a lasting value, which threads may change without a lock.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

pub(crate) struct Link<T>(AtomicPtr<T>);

impl<T: Sync> Link<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only references with a static lifetime are stored.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        let pointer = value.map_or(ptr::null(), ptr::from_ref);
        self.0.store(pointer.cast_mut(), Release);
    }

    /// Makes `value` the head of the list that starts here. `next` is the link in `value`.
    pub fn push(&self, value: &'static T, next: &Self) {
        let _ = self.0.fetch_update(AcqRel, Acquire, |head| {
            next.0.store(head, Release);
            Some(ptr::from_ref(value).cast_mut())
        });
    }
}
