//! What the translator needs from whoever runs its copies.

use std::ops::Range;

use super::allocators::SizeArguments;
pub(crate) use super::layout::PAGE_BYTES;
use super::layout::{Area, Data};
use super::weights::Work;

/// How a copy is kept from going stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trust {
    /// The code is an unmodified page of a file that stays loaded. The cache is emptied if that changes.
    Fixed,
    /// The code changes only when the host can tell, and then just the copies of its page are discarded.
    Revocable,
    /// Each copy compares its source with the bytes that it was made from, every time it runs.
    Checked,
}

/// Why the instruction at an address has no copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoCopy {
    Unreadable,
    Untranslatable,
    RestartableSequence,
    NoMemory,
}

/// The surroundings of one cache: its own process for a region, and a traced one for a command.
pub(crate) trait Host {
    /// The part of the cache's memory that copies write to.
    fn data(&self) -> Data<'_>;

    /// Makes the first `bytes` of an area usable. If it cannot, the cache is emptied.
    fn make_room(&mut self, area: Area, bytes: u64) -> bool;

    /// The thread is not running in the cache meanwhile.
    fn write_code(&mut self, address: u64, code: &[u8]);

    /// Copies code that lies within one page. Fails unless the page can be run with that trust.
    fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool;

    /// Copies any memory that lies within one page. Fails unless the page is readable.
    fn read_data(&mut self, address: u64, into: &mut [u8]) -> bool;

    /// Whether the pages that code was read from are still what they were, the revoked ones aside. The
    /// cache asks when its mappings are in doubt.
    fn sources_hold(&mut self) -> bool;

    /// Whether the checked code at `address` could be made revocable, by a guard against writes.
    fn may_guard(&mut self, _address: u64) -> bool {
        false
    }

    /// Tells the host that such code has been found running. Returns whether it is revocable now.
    fn guard(&mut self, _address: u64) -> bool {
        false
    }

    /// Forgets a page of revocable code that has changed, and returns its start.
    fn next_revoked(&mut self) -> Option<u64>;

    /// Whether the counts must be [settled](Self::settle) before the revoked pages are forgotten.
    fn needs_settling(&self) -> bool {
        false
    }

    /// Whether the thread may be sent into revocable code while the mappings are in doubt.
    fn relies_on_gates(&self) -> bool {
        false
    }

    /// Takes over the count of some work whose copy is about to be thrown away.
    fn settle(&mut self, address: u64, work: Work, runs: u64);

    /// Tells the host that no copy depends on any page now.
    fn forget_sources(&mut self);

    /// Whether the instruction that identifies the CPU must not be copied, because the host answers it.
    fn poses_as_cpu(&self) -> bool {
        false
    }

    /// `None` unless the code at `address`, which has been read, is the entry of an allocator.
    fn allocator_at(&mut self, address: u64) -> Option<SizeArguments>;

    /// The function or the gap between two that holds `address`. It is asked only while calls are traced.
    fn function_around(&mut self, address: u64) -> Range<u64>;

    /// A routine of the host's that runs in place of the function at `address`.
    fn substitute(&self, _address: u64) -> Option<u64> {
        None
    }
}

/// The memory of a thread that has stopped in its cache: its stack, the cache and the program's code.
pub(crate) trait StoppedThread {
    /// Returns whether all the bytes could be read.
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool;

    /// Makes a store that the thread's own generated code was about to make.
    fn write(&mut self, address: u64, bytes: &[u8]) -> bool;
}
