//! Faults of a PMU or its driver that give wrong counts with no error.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    /// Every second instruction is counted twice.
    ExtraInstructions,
    /// Every branch is counted twice.
    ExtraBranches,
    /// `rdpmc` gives 0, while `read(2)` is right.
    BlankRegisters,
    /// An interrupt is counted as a thousand instructions.
    CostlyInterrupts,
    /// A register is re-armed after its overflow, but half of the period that it counted is dropped.
    OverflowDropsCounts,
    /// What a register holds is dropped when it is taken off the PMU.
    SwitchDropsCounts,
    /// A thread's events count the other threads too.
    CountsOtherThreads,
    IgnoresDisable,
    IgnoresInherit,
    IgnoresKernelMode,
}

impl super::Machine {
    pub(super) fn has(&self, defect: Defect) -> bool {
        self.defect == Some(defect)
    }
}
