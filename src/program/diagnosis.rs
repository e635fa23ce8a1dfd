//! What `pmcount doctor` must know that the public API does not tell.

use std::collections::BTreeSet;

use crate::counter::undo::Confinement;
use crate::sys;

pub use crate::counter::irq::try_at_length as try_irq_event;
pub use crate::cpu::{CoreType, Cpu, IrqEvent, core_types, cpu_model, parse_cpu_list};
pub use crate::sys::procfs::{Fields, kernel_setting, threads_of};

/// The CPUs that this thread may run on.
pub fn allowed_cpus() -> Option<BTreeSet<u32>> {
    sys::allowed_cpus().ok()
}

/// Runs `work` with this thread kept to `cpus`. `None` if it may run on none of them.
pub fn on_cpus<T>(cpus: &BTreeSet<u32>, work: impl FnOnce() -> T) -> Option<T> {
    Confinement::to(cpus).map(|_confined| work())
}

/// Whether [`known_loop`] has an exact length. The portable loop promises only one instruction a
/// round, and a real one takes at least two.
pub const LOOP_IS_KNOWN: bool = sys::SPIN_INSTRUCTIONS > 1;

/// Runs a constant number of instructions plus `instructions`, which must be a multiple of 100.
#[inline(never)]
pub fn known_loop(instructions: u64) {
    sys::spin(1 + instructions / sys::SPIN_INSTRUCTIONS);
}
