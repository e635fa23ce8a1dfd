//! A thread-local's pointer to a shared value, which can be cloned in place.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::atomic::{Ordering, compiler_fence};

/// It has no destructor, so a thread-local of this type needs no check before each use. Its owner
/// must empty it, or the value leaks.
pub(crate) struct RcSlot<T> {
    key: Cell<Option<NonZeroU32>>,
    value: Cell<Option<ManuallyDrop<Rc<T>>>>,
}

impl<T> RcSlot<T> {
    pub const fn new() -> Self {
        Self {
            key: Cell::new(None),
            value: Cell::new(None),
        }
    }

    /// The value, if it has this key.
    #[inline(always)]
    pub fn get(&self, key: NonZeroU32) -> Option<Rc<T>> {
        // SAFETY: there is a value whenever there is a key. The cell is not shared between threads,
        // and cloning an `Rc` cannot reach it.
        (self.key.get() == Some(key))
            .then(|| Rc::clone(unsafe { (*self.value.as_ptr()).as_ref().unwrap_unchecked() }))
    }

    /// The value, whatever its key.
    #[inline(always)]
    pub fn any(&self) -> Option<Rc<T>> {
        self.get(self.key.get()?)
    }

    pub fn set(&self, entry: Option<(NonZeroU32, Rc<T>)>) {
        let (key, value) = entry.unzip();
        let old = self.value.replace(value.map(ManuallyDrop::new));
        self.key.set(key);
        drop(old.map(ManuallyDrop::into_inner));
    }
}

/// Gives `shared` back if dropping it would run the destructor. Otherwise the drop is only a decrement.
#[inline(always)]
pub(crate) fn drop_unless_last<T>(shared: Rc<T>) -> Option<Rc<T>> {
    if Rc::strong_count(&shared) == 1 {
        return Some(shared);
    }
    // With this, the count is compared and decremented in memory, which saves two instructions.
    compiler_fence(Ordering::SeqCst);
    // SAFETY: the count was not 1 just now, and only this thread can change it.
    unsafe { std::hint::assert_unchecked(Rc::strong_count(&shared) != 1) };
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    thread_local! {
        static SLOT: RcSlot<LooksAtSlot> = const { RcSlot::new() };
    }

    /// Records whether the slot had a value when this was dropped.
    struct LooksAtSlot(Rc<Cell<Option<bool>>>);

    impl Drop for LooksAtSlot {
        fn drop(&mut self) {
            self.0.set(Some(SLOT.with(RcSlot::any).is_some()));
        }
    }

    #[test]
    fn a_value_is_found_by_its_key_and_its_destructor_may_use_the_slot() {
        let (first, second, seen) = (NonZeroU32::MIN, NonZeroU32::MAX, Rc::default());
        let entry = |key| Some((key, Rc::new(LooksAtSlot(Rc::clone(&seen)))));
        SLOT.with(|slot| {
            slot.set(entry(first));
            assert!(slot.get(first).is_some() && slot.get(second).is_none());
            assert_eq!(seen.get(), None);
            slot.set(entry(second));
            assert_eq!(seen.get(), Some(true));
            slot.set(None);
            assert_eq!(seen.get(), Some(false));
        });
    }
}
