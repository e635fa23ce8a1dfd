//! `Reader` and `GroupReader`, which count all the time and are read from user space.

mod column;
mod fence;
mod group;
mod hardware;
mod reader_core;
mod single;

pub(super) use column::Column;
pub use group::{GroupReader, GroupReading};
pub use single::{Reader, Reading};
