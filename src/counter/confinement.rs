//! Keeping the calling thread on one type of core.

use std::collections::BTreeSet;
use std::marker::PhantomData;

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
}

impl Drop for Confinement {
    fn drop(&mut self) {
        // It fails only if all those CPUs have gone, and then the kernel has moved the thread.
        let _ = sys::allow_cpus(&self.before);
    }
}
