//! `Reader` and `GroupReader`, which count all the time and are read from user space.

mod column;
mod group;
mod hardware;
mod reader_core;
mod single;

pub(super) use column::Column;
pub use group::{GroupReader, GroupReading};
pub(super) use reader_core::ReaderCore;
pub use single::{Reader, Reading};
