//! Keeping the calling thread on one type of core.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::rc::{Rc, Weak};

use crate::cpu::CoreType;
use crate::sys;

/// Restores the thread's affinity when it is dropped.
pub(super) struct Confinement {
    before: BTreeSet<u32>,
    this_thread: PhantomData<*const ()>,
}

impl Confinement {
    /// `None` if the thread may not run on such a core.
    pub fn to(core: &CoreType) -> Option<Self> {
        let before = sys::allowed_cpus().ok()?;
        sys::allow_cpus(&before.intersection(&core.cpus).copied().collect()).ok()?;
        Some(Self {
            before,
            this_thread: PhantomData,
        })
    }

    /// Leaves the thread confined.
    fn keep(mut self) {
        self.before.clear();
    }
}

impl Drop for Confinement {
    fn drop(&mut self) {
        // It fails for an empty set, or if all those CPUs have gone and the kernel has moved the thread.
        let _ = sys::allow_cpus(&self.before);
    }
}

thread_local! {
    static LASTING: RefCell<Weak<Confinement>> = const { RefCell::new(Weak::new()) };
}

/// A confinement that this thread's readers share, so that they may be dropped in any order.
pub(super) fn lasting(core: &CoreType) -> Option<Rc<Confinement>> {
    let share = |lasting: &RefCell<Weak<Confinement>>| {
        let fresh = Confinement::to(core)?;
        let existing = lasting.borrow().upgrade();
        let shared = match existing {
            Some(existing) => {
                fresh.keep();
                existing
            }
            None => Rc::new(fresh),
        };
        lasting.replace(Rc::downgrade(&shared));
        Some(shared)
    };
    LASTING.try_with(share).ok()?
}
