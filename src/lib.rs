//! Count the instructions, cycles and cache misses of your own code.

#![deny(unsafe_code)]

mod error;

pub use error::{Error, ErrorKind, Result};
