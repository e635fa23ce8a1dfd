//! The storage of a model.

use allocator_api2::alloc::Allocator;
use allocator_api2::boxed::Box;
use allocator_api2::vec::Vec;

/// A table that is too large to be made on the stack. `None` if there is no memory for it.
pub(super) fn table<T: Copy, const N: usize, A: Allocator + Default>(
    entry: T,
) -> Option<Box<[T; N], A>> {
    let mut entries = Vec::new_in(A::default());
    entries.try_reserve_exact(N).ok()?;
    entries.resize(N, entry);
    entries.into_boxed_slice().try_into().ok()
}
