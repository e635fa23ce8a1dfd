//! Keeping the calling thread on one type of core.

use std::collections::BTreeSet;

use crate::counter::undo::Undo;
use crate::cpu::CoreType;
use crate::sys;

/// Restores the thread's affinity when it is dropped.
pub(crate) struct Confinement {
    _undo: Undo<BTreeSet<u32>>,
}

impl Confinement {
    /// `None` if the thread may not run on such a core.
    pub(crate) fn to(core: &CoreType) -> Option<Self> {
        let before = sys::allowed_cpus().ok()?;
        sys::allow_cpus(&before.intersection(&core.cpus).copied().collect()).ok()?;
        Some(Self {
            _undo: Undo::affinity(before),
        })
    }
}
