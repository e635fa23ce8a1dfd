//! Count the instructions, cycles and cache misses of your own code, through Linux perf events.
//!
//! **A count is right, or it says why it is not there.** There is no silent zero, and no estimate
//! that passes for a count.
//!
//! ```
//! use pmcount::Counter;
//!
//! // Virtual machines often have no hardware counters, so those events are optional here.
//! let readers = Counter::builder("page-faults").optional("instructions,cycles").group_reader()?;
//! let (text, counts) = readers.measure(|| format!("{:?}", vec![0_u8; 1000]));
//! println!("{counts}");
//! # Ok::<(), pmcount::Error>(())
//! ```
//!
//! [`Counter::builder`] opens all four handles:
//!
//! | | One [`Event`] | Several | Use it for |
//! |---|---|---|---|
//! | Through the kernel | [`Counter`] | [`Group`] | other threads, processes and CPUs; pausing; multiplexing |
//! | With `rdpmc` | [`Reader`] | [`GroupReader`] | small regions of this thread; exact instruction counts |
//!
//! Off Linux the crate has the same API, and opening gives [`ErrorKind::Unsupported`].

#![deny(unsafe_code)]

#[cfg(feature = "cli")]
#[doc(hidden)]
#[path = "program.rs"]
pub mod __program;
pub mod bench;
mod counter;
mod cpu;
#[cfg(feature = "criterion")]
#[path = "bench/criterion/mod.rs"]
pub mod criterion;
mod error;
mod event;
pub mod host;
pub mod profile;
mod sys;
#[cfg(feature = "tracing")]
#[path = "profile/tracing.rs"]
pub mod tracing;

pub use counter::{
    Builder, Caveat, Count, Counter, Counts, Fallback, Group, GroupReader, GroupReading, Missing,
    ReadPath, Reader, Reading, Target,
};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, IntoEvents, Unit};
pub use profile::{Label, Profiler, Span};
pub use sys::Fence;
