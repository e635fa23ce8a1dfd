//! Where functions start and end in this process.

use std::ops::Range;
use std::ptr;

use crate::translate::calls::Callee;

/// Rising addresses that cut the address space into functions and the gaps between them. Each piece
/// has a number, from 0 for the one below the first address.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct Boundaries(pub &'static [u64]);

impl Boundaries {
    pub fn function_at(self, address: u64) -> u32 {
        self.0.partition_point(|boundary| *boundary <= address) as u32
    }

    pub fn callee_at(self, address: u64) -> Callee {
        let function = self.function_at(address);
        Callee::new(function, self.extent(function))
    }

    pub fn extent(self, function: u32) -> Range<u64> {
        let boundary = |at: Option<u32>| self.0.get(at? as usize).copied();
        boundary(function.checked_sub(1)).unwrap_or(0)..boundary(Some(function)).unwrap_or(u64::MAX)
    }
}

// Every region compares them, and the lists are long.
impl PartialEq for Boundaries {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}
