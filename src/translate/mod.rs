//! Copying a program's code so that the copies count themselves. Regions and commands both use it.
//!
//! This is safe code that knows no operating system. A [`Host`](host::Host) gives it memory and the
//! program's bytes, and runs what it writes. A region may be inside `malloc`, so the
//! [`Cache`](cache::Cache) allocates only from the allocator that its host chooses.

#![cfg_attr(
    not(has_translator),
    allow(dead_code, unused_imports, reason = "each host uses a part")
)]

pub(crate) mod traced_path;
pub(crate) mod weights;

#[cfg(has_translator)]
pub(crate) mod address_map;
#[cfg(has_translator)]
pub(crate) mod allocators;
#[cfg(has_translator)]
pub(crate) mod arch;
#[cfg(has_translator)]
mod block;
#[cfg(has_translator)]
pub(crate) mod board;
#[cfg(has_translator)]
pub(crate) mod cache;
#[cfg(has_translator)]
pub(crate) mod calls;
#[cfg(has_translator)]
pub(crate) mod code_map;
#[cfg(has_translator)]
pub(crate) mod host;
#[cfg(has_translator)]
pub(crate) mod image;
#[cfg(has_translator)]
pub(crate) mod layout;
#[cfg(has_translator)]
mod model;
#[cfg(has_translator)]
pub(crate) mod placement;
#[cfg(has_translator)]
mod rseq;
#[cfg(has_translator)]
pub(crate) mod syscalls;
#[cfg(all(test, has_translator))]
mod tests;
