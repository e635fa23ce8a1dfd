//! Memory and collections for code that may not use the heap.

pub(crate) mod address_map;
pub(crate) mod mapped;
