//! Count the instructions, cycles and cache misses of your own code.

#![deny(unsafe_code)]

mod cpu;
mod error;
mod event;

pub use error::{Error, ErrorKind, Result};
pub use event::{Event, IntoEvents, Unit};
