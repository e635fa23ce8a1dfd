//! A simulated x86 PMU that runs unmodified programs. See `docs/testing.md`.
//!
//! A ptrace parent plays the kernel's side of perf events, and counts one instruction at a time.

mod control;
mod cpuid;
mod decode;
mod defect;
mod disturbance;
mod event;
pub mod guest;
mod launch;
mod machine;
mod operation;
mod overlay;
mod page;
mod perf_api;
mod pmu;
mod process;
mod proxy;
mod software;
mod syscalls;
mod tally;
mod tracee;
mod tracer;

pub use defect::Defect;
pub use disturbance::Disturbance;
pub use launch::Outcome;
pub use machine::{AMD, HYGON, INTEL, Machine, Quantity};
pub use tally::Tally;
