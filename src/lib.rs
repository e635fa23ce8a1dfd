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
//! Built on those:
//!
//! | To | Use |
//! |---|---|
//! | Repeat a closure and get statistics, or hold a test to a budget | [`mod@bench`] |
//! | Find out which query of a program got dearer | [`Profiler`], [`span!`] |
//! | Keep a thread on one CPU, with its memory locked | [`host::Steady`] |
//! | Count instructions exactly with no PMU, on x86-64 | [`Event::INSTRUCTIONS_TRANSLATED`] |
//! | Find out which function a translated count came from | [`functions`] |
//! | Count with the PMU where there is one, and by translation elsewhere | [`Counter::first_of`] |
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli` | The `pmcount` program: `cargo install pmcount --features cli` |
//! | `criterion` | `pmcount::criterion`, to count events in criterion 0.8 benchmarks |
//! | `debuginfo` | Source lines and inlined frames in [`functions`], from DWARF |
//! | `libpfm` | Vendors' event names, through the system's libpfm4, which is loaded at run time |
//! | `measureme` | Reading rustc's `.mm_profdata` files with [`profile::Profile`] |
//! | `serde` | Saving and loading a [`bench::Summary`] |
//! | `tracing` | `pmcount::tracing`, a layer that records `tracing`'s spans in a profile |
//! | `translate` | Counting with no PMU, at close to full speed, on x86-64 Linux. `cli` and `criterion` turn it on |
//!
//! # Platforms
//!
//! Counting needs Linux 4.14 or later, and hardware events need a PMU. Translated and stepped events
//! need neither a PMU nor permission to use perf events. Off Linux the crate has the same API,
//! and opening a perf event gives [`ErrorKind::Unsupported`].
//!
//! Hardware events have been tested on a simulated x86 PMU and on arm64 Linux under QEMU, and not yet
//! on real silicon. `pmcount doctor` checks a machine against loops of known length. The manual is
//! the `docs/` folder of the crate's source.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(unsafe_code)]
// Each feature and platform uses only a part of the crate. The build with all of them finds dead code.
#![cfg_attr(
    not(all(
        has_translator,
        feature = "cli",
        feature = "criterion",
        feature = "tracing"
    )),
    allow(dead_code, unused_imports)
)]

#[doc(hidden)]
pub mod __macros;
pub mod bench;
mod counter;
#[allow(missing_docs, reason = "only the program sees its items")]
mod cpu;
#[cfg(feature = "criterion")]
pub mod criterion;
mod error;
mod event;
pub mod functions;
pub mod host;
#[cfg(all(doctest, has_perf))]
mod manual;
pub mod profile;
#[cfg(feature = "cli")]
mod program;
mod sys;
mod text;
#[cfg(feature = "tracing")]
pub mod tracing;
mod translate;

/// For the `pmcount` program. It is not public API, and may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod __program {
    pub use crate::program::*;
}

/// For the translator's tests and its fuzzer. It is not public API, and may change in any release.
#[cfg(has_translator)]
#[doc(hidden)]
pub mod __translator {
    pub use crate::sys::translate::count_by_address;
    pub use crate::translate::image::translate_bytes;
}

pub use counter::{
    Builder, Caveat, Count, Counter, Counts, CountsIter, Fallback, Group, GroupReader,
    GroupReading, Missing, ReadPath, Reader, Reading, Target,
};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, IntoEvents, Unit};
pub use profile::{Label, Profiler, Span};
pub use sys::Fence;
