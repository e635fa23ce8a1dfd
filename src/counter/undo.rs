//! Giving a thread's setting back, in whatever order the guards that changed it are dropped.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::thread::LocalKey;

use crate::sys;

/// The setting that each live guard of a thread will restore, oldest first.
pub(crate) type Stack<T> = RefCell<Vec<Weak<RefCell<T>>>>;

thread_local! {
    static AFFINITIES: Stack<BTreeSet<u32>> = const { RefCell::new(Vec::new()) };
}

/// Restores a setting when it is dropped. If a younger guard is still alive, it hands the setting
/// to that guard instead.
pub(crate) struct Undo<T: 'static> {
    before: Rc<RefCell<T>>,
    stack: &'static LocalKey<Stack<T>>,
    restore: fn(&T),
}

impl<T> Undo<T> {
    pub fn new(stack: &'static LocalKey<Stack<T>>, before: T, restore: fn(&T)) -> Self {
        let before = Rc::new(RefCell::new(before));
        // The stack is gone only while the thread exits.
        let _ = stack.try_with(|stack| stack.borrow_mut().push(Rc::downgrade(&before)));
        Self {
            before,
            stack,
            restore,
        }
    }
}

impl<T> Drop for Undo<T> {
    fn drop(&mut self) {
        let younger = self.stack.try_with(|stack| {
            let mut stack = stack.borrow_mut();
            let own = Rc::as_ptr(&self.before);
            let at = stack.iter().rposition(|entry| entry.as_ptr() == own)?;
            stack.remove(at);
            stack.get(at)?.upgrade()
        });
        match younger {
            Ok(Some(younger)) => younger.swap(&self.before),
            _ => (self.restore)(&self.before.borrow()),
        }
    }
}

/// Restores the thread's affinity when it is dropped.
pub(crate) type Confinement = Undo<BTreeSet<u32>>;

impl Confinement {
    /// Narrows the thread's affinity to `cpus`. `None` if it may run on none of them.
    pub fn to(cpus: &BTreeSet<u32>) -> Option<Self> {
        let before = sys::allowed_cpus().ok()?;
        sys::allow_cpus(&(&before & cpus)).ok()?;
        Some(Self::affinity(before))
    }

    pub fn affinity(before: BTreeSet<u32>) -> Self {
        // That fails only if all those CPUs have gone, and then the thread has moved.
        Self::new(&AFFINITIES, before, |cpus| _ = sys::allow_cpus(cpus))
    }
}
