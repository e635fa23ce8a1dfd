//! The pages that hold generated code. They are never writable and executable at once.

use std::ops::Range;
use std::ptr;

use crate::sys::os::Errno;
use crate::sys::translate::engine::memory::mapped::{READ_EXECUTE, READ_WRITE, protect};
use crate::translate::program::PAGE_BYTES;

/// Changing the protection of this many more pages costs less than two more system calls.
const LARGEST_GAP: u64 = 64 * PAGE_BYTES;

pub(crate) struct CodePages(Range<u64>);

impl CodePages {
    /// # Safety
    /// The pages must stay mapped and belong to this value, and no other thread may run them while
    /// it is being written to.
    pub unsafe fn new(pages: Range<u64>) -> Self {
        Self(pages)
    }

    pub fn range(&self) -> &Range<u64> {
        &self.0
    }

    /// Puts each piece at its address. After a failure, none of the code may be run again.
    pub fn write(&mut self, pieces: &mut [(u64, &[u8])]) -> Result<(), Errno> {
        pieces.sort_unstable_by_key(|(address, _)| *address);
        for neighbours in pieces.chunk_by(|one, next| next.0 - one.0 <= LARGEST_GAP) {
            let ends = neighbours
                .iter()
                .map(|(address, bytes)| address + bytes.len() as u64);
            let start = neighbours[0].0 - neighbours[0].0 % PAGE_BYTES;
            let end = ends.fold(start, u64::max).next_multiple_of(PAGE_BYTES);
            if start < self.0.start || end > self.0.end {
                return Err(Errno(libc::ENOSPC));
            }
            // SAFETY: the pages are this value's, and the thread that runs them is here.
            unsafe {
                protect(start..end, READ_WRITE)?;
                for (address, bytes) in neighbours {
                    ptr::copy_nonoverlapping(bytes.as_ptr(), *address as *mut u8, bytes.len());
                }
                protect(start..end, READ_EXECUTE)?;
            }
        }
        Ok(())
    }
}
