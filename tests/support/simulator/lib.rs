//! A simulated x86 PMU that runs unmodified programs. See `docs/testing.md`.
//!
//! A ptrace parent plays the kernel's side of perf events, and counts one instruction at a time.
//!
//! A real single step is slow, so the tracer's *proxy* runs simple instructions on a copy of the
//! thread's registers, and leaves the rest to the thread. The proxy assumes that code from files is not
//! patched, and its work is missing from the thread's CPU time. `Machine::proxy(false)` turns it off.
//!
//! | Part | On the rig |
//! |---|---|
//! | User-mode instructions, branches, loads, stores | Counted exactly, by decoding each instruction |
//! | Cycles, misses, stalls | Fixed functions of the instructions, which say nothing about hardware |
//! | Kernel mode | A fixed amount for each syscall |
//! | Enabled and running times | One nanosecond for each instruction |
//! | Software events | The real kernel's. Stepping inflates clocks and context switches |
//! | `cpuid` | Posed in the main executable, if it has symbols. Feature detection in `std` and libc sees the host |
//! | Page faults, hypervisor exits | They add nothing to counts, except one instruction and branch for each `cpuid` and `rdpmc` in an AMD guest |
//!
//! The simulator has no sampling, no CPU-wide events and no events on processes that it does not trace.
//! It ignores job control, and a software group that a hardware event joins starts again from 0. It can
//! also play what Linux does on arm64: a page that offers reads but names no register, garbage above a
//! register's width, and a group that opens although it is one event too large.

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
