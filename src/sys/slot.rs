//! A thread-local's pointer to a shared value, which can be cloned in place.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

/// It has no destructor, so a thread-local of this type needs no check before each use. Its owner
/// must empty it, or the value leaks.
pub(crate) struct RcSlot<T>(Cell<Option<ManuallyDrop<Rc<T>>>>);

impl<T> RcSlot<T> {
    pub const fn new() -> Self {
        Self(Cell::new(None))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<Rc<T>> {
        // SAFETY: the cell is not shared between threads, and cloning an `Rc` cannot reach it.
        unsafe { &*self.0.as_ptr() }.as_deref().cloned()
    }

    pub fn set(&self, value: Option<Rc<T>>) {
        drop(
            self.0
                .replace(value.map(ManuallyDrop::new))
                .map(ManuallyDrop::into_inner),
        );
    }
}
