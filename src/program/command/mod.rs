//! Counting a whole command by translation, for the program.
//!
//! The kernel starts the command as usual, and the `supervisor` traces its threads. The `loader` gives
//! each thread a code `cache` in shared memory, and the thread runs only there. When it needs code that
//! has no copy, it waits, and this process translates for it. So nothing of pmcount's runs inside the
//! command, and the counts outlive it.
//!
//! The `clock` makes a command's clocks count an event, either under the supervisor or, for an event
//! of the kernel's, under the `kernel_clock`.

#![cfg_attr(not(has_translator), allow(dead_code, unused_imports))]

#[cfg(not(has_translator))]
mod absent;
#[cfg(has_tracer)]
mod auxiliary;
#[cfg(has_translator)]
mod cache;
#[cfg(has_translator)]
mod calls;
#[cfg(has_tracer)]
mod clock;
mod clocked;
#[cfg(has_tracer)]
mod crowd;
#[cfg(has_translator)]
mod executions;
#[cfg(has_translator)]
mod guard;
#[cfg(has_translator)]
mod injection;
#[cfg(has_tracer)]
mod kernel_clock;
#[cfg(has_translator)]
mod loader;
#[cfg(has_translator)]
mod memory;
#[cfg(has_tracer)]
mod process;
#[cfg(has_translator)]
mod random_files;
#[cfg(has_translator)]
mod runs;
#[cfg(has_translator)]
mod snapshot;
#[cfg(has_translator)]
mod start;
#[cfg(has_translator)]
mod supervisor;
#[cfg(has_tracer)]
mod tracer;
mod types;
#[cfg(has_translator)]
mod unwinder;

#[cfg(not(has_translator))]
pub use absent::*;
pub use clocked::run_clocked;
#[cfg(has_translator)]
pub use start::{CommandTranslator, Translated};
pub use types::{ClockAnswer, ClockKind, ClockOptions, ClockReport, Clocked, TranslationOptions};
#[cfg(has_translator)]
pub use {
    snapshot::{EventTotals, RunSnapshot},
    supervisor::{ClockRead, ClockWatcher},
    unwinder::Unwinder,
};
