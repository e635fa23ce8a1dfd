//! What `pmcount doctor` must know that the public API does not tell.

use std::collections::BTreeSet;

use crate::counter::undo::Undo;
use crate::cpu::{self, Cpu, IrqEvent};
use crate::sys;
pub use crate::sys::procfs::{Fields, kernel_setting};

/// What `cpuid` says about the CPU.
#[derive(Clone, Debug)]
pub struct Processor {
    /// Brand, family, model and microarchitecture.
    pub name: String,
    /// Whether it runs under a hypervisor.
    pub is_guest: bool,
    /// Whether it is of the kind that has SpecLockMap.
    pub is_zen: bool,
    /// Whether a probe that does not find SpecLockMap shows that it is off.
    pub documents_spec_lock_map_event: bool,
    /// The raw event that counts interrupts, or that may do so and has to be tested first.
    pub irq_event: Option<u64>,
}

impl Processor {
    /// `None` where there is no `cpuid`.
    pub fn detect() -> Option<Self> {
        let cpu = cfg!(has_cpuid).then(Cpu::detect)?;
        Some(Self {
            name: cpu.to_string(),
            is_guest: cpu.is_guest(),
            is_zen: cpu.is_zen(),
            documents_spec_lock_map_event: cpu.documents_spec_lock_map_event(),
            irq_event: match cpu.irq_event() {
                IrqEvent::Listed(config)
                | IrqEvent::Tested(config)
                | IrqEvent::Candidate(config) => Some(config),
                IrqEvent::CountsSomethingElse { .. } | IrqEvent::Unknown => None,
            },
        })
    }
}

/// The CPU's model in words, if it can be found.
pub fn cpu_model() -> Option<String> {
    cpu::model()
}

/// The PMU's name and the CPUs of each type of core. Empty unless there are several.
pub fn core_types() -> Vec<(String, BTreeSet<u32>)> {
    let types = cpu::core_types().into_iter();
    types.map(|core| (core.name, core.cpus)).collect()
}

/// Tries the interrupt event for longer than a handle does. If it is dead, later handles say so.
pub fn try_irq_event() {
    crate::counter::irq::try_at_length();
}

/// Parses the kernel's way of writing sets of CPUs, such as `0-3,8`.
pub fn parse_cpu_list(text: &str) -> Option<BTreeSet<u32>> {
    cpu::parse_cpu_list(text)
}

/// The CPUs that this thread may run on.
pub fn allowed_cpus() -> Option<BTreeSet<u32>> {
    sys::allowed_cpus().ok()
}

/// Runs `work` with this thread kept to `cpus`. `None` if it may run on none of them.
pub fn on_cpus<T>(cpus: &BTreeSet<u32>, work: impl FnOnce() -> T) -> Option<T> {
    let before = allowed_cpus()?;
    sys::allow_cpus(&(&before & cpus)).ok()?;
    let _undo = Undo::affinity(before);
    Some(work())
}

/// Whether [`known_loop`] has an exact length. The portable loop promises only one instruction a
/// round, and a real one takes at least two.
pub const LOOP_IS_KNOWN: bool = sys::SPIN_INSTRUCTIONS > 1;

/// Runs a constant number of instructions plus `instructions`, which must be a multiple of 100.
#[inline(never)]
pub fn known_loop(instructions: u64) {
    sys::spin(1 + instructions / sys::SPIN_INSTRUCTIONS);
}
