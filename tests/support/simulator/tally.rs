//! The rig's own account of what a guest ran.

/// Ground truth about the instructions that the rig stepped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Tally {
    pub instructions: u64,
    pub branches: u64,
    /// Without the calls that steer the rig.
    pub syscalls: u64,
    /// Atomic read-modify-writes: a `lock` prefix, or `xchg` with memory.
    pub locked: u64,
    pub rdpmc: u64,
    pub cpuid: u64,
    pub mfence: u64,
    pub lfence: u64,
    pub serialize: u64,
    pub interrupts: u64,
    /// Of every kind, interrupts included.
    pub disturbances: u64,
}

impl Tally {
    pub fn since(self, start: Self) -> Self {
        self.combine(start, u64::wrapping_sub)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::wrapping_add)
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            instructions: operation(self.instructions, other.instructions),
            branches: operation(self.branches, other.branches),
            syscalls: operation(self.syscalls, other.syscalls),
            locked: operation(self.locked, other.locked),
            rdpmc: operation(self.rdpmc, other.rdpmc),
            cpuid: operation(self.cpuid, other.cpuid),
            mfence: operation(self.mfence, other.mfence),
            lfence: operation(self.lfence, other.lfence),
            serialize: operation(self.serialize, other.serialize),
            interrupts: operation(self.interrupts, other.interrupts),
            disturbances: operation(self.disturbances, other.disturbances),
        }
    }
}
