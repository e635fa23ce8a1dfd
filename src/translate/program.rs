//! What the translator asks about the program, and about the copies that exist already.

pub(crate) const PAGE_BYTES: u64 = 4096;

/// How a copy is kept from going stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trust {
    /// The code is an unmodified page of a file that stays loaded. The cache is emptied if that changes.
    Fixed,
    /// Each copy compares its source with the bytes that it was made from, every time it runs.
    Checked,
}

pub(crate) trait ProgramMemory {
    /// Copies code that lies within one page. Fails unless the page can be run with that trust.
    fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool;

    /// Copies any memory that lies within one page. Fails unless the page is readable.
    fn read_data(&mut self, address: u64, into: &mut [u8]) -> bool;

    /// Whether `cpuid` must not be copied, because something else answers it.
    fn answers_cpuid(&self) -> bool {
        false
    }
}

pub(crate) trait Program: ProgramMemory {
    /// The function that the dynamic loader put at `slot`, if that is one of its read-only tables.
    fn linked_function(&self, slot: u64) -> Option<u64>;

    /// Where a direct branch to `address` goes, if the block there has a copy.
    fn copy_of(&self, address: u64) -> Option<u64>;

    /// Whether indirect branches to `address` find their way without the dispatcher.
    fn has_landing(&self, address: u64) -> bool;

    /// Where the branch table sends an indirect branch to `address` first.
    fn first_landing(&self, address: u64) -> u64;
}
