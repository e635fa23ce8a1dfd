//! Counting a whole command by translation, for the program.
//!
//! The kernel starts the command as usual, and the `supervisor` traces its threads. The `loader` gives
//! each thread a code `cache` in shared memory, and the thread runs only there. When it needs code that
//! has no copy, it waits, and this process translates for it. So nothing of pmcount's runs inside the
//! command, and the counts outlive it.

#[cfg(not(has_translator))]
mod absent;
#[cfg(has_translator)]
mod cache;
#[cfg(has_translator)]
mod executions;
#[cfg(has_translator)]
mod loader;
#[cfg(has_translator)]
mod memory;
#[cfg(has_translator)]
mod process;
#[cfg(has_translator)]
mod runs;
#[cfg(has_translator)]
mod start;
#[cfg(has_translator)]
mod supervisor;
#[cfg(has_translator)]
mod tracer;
mod types;

#[cfg(not(has_translator))]
pub use absent::{CommandTranslator, Translated};
#[cfg(has_translator)]
pub use start::{CommandTranslator, Translated};
pub use types::TranslationOptions;
