//! The modelled CPU: accesses and branches go in, and incidents come out. docs/models.md describes it.
//!
//! It knows nothing of code or of copies. What each incident costs is in [`weights`](super::weights).

mod memory;
mod predictor;
#[cfg(test)]
mod tests;

use allocator_api2::alloc::Allocator;
use allocator_api2::boxed::Box;
use allocator_api2::vec::Vec;

pub(crate) use memory::{LINE_BYTES, MemoryModel};
pub(crate) use predictor::Predictor;

/// A table that is too large to be made on the stack. `None` if there is no memory for it.
fn table<T: Copy, const N: usize, A: Allocator + Default>(entry: T) -> Option<Box<[T; N], A>> {
    let mut entries = Vec::new_in(A::default());
    entries.try_reserve_exact(N).ok()?;
    entries.resize(N, entry);
    entries.into_boxed_slice().try_into().ok()
}
