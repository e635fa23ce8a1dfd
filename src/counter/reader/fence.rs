//! Choosing the instruction that precedes a read of the registers.

use crate::cpu::Cpu;
use crate::sys::Fence;

/// `None` if the CPU lacks the fence that was asked for.
pub(crate) fn choose(asked: Fence, cpu: &Cpu) -> Option<Fence> {
    match asked {
        Fence::None => Some(asked),
        Fence::Auto | Fence::Isb if cfg!(linux_aarch64) => Some(Fence::Isb),
        Fence::Isb => None,
        Fence::Auto if !cfg!(has_cpuid) => Some(Fence::None),
        _ if !cfg!(has_cpuid) => None,
        Fence::Auto if cpu.has_serialize => Some(Fence::Serialize),
        // `cpuid` traps to the hypervisor, which takes about a microsecond.
        Fence::Auto if cpu.is_guest => Some(Fence::Mfence),
        Fence::Auto => Some(Fence::Cpuid),
        Fence::Serialize => cpu.has_serialize.then_some(asked),
        Fence::Cpuid | Fence::Mfence | Fence::Lfence => Some(asked),
    }
}
