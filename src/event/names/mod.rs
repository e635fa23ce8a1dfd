//! Turning names in perf's syntax into events.
//!
//! `list` splits a list, and `parse` reads each name in it. `parse` tries the `fixed` names, then
//! the aliases and `terms` of each `device` in sysfs, then a `tracepoint`, and last the `vendor`
//! names of libpfm4. A `breakpoint` has a form of its own.

mod breakpoint;
mod device;
pub(crate) mod error;
mod fixed;
mod lacking;
mod list;
mod modifiers;
mod parse;
pub(crate) mod terms;
#[cfg(test)]
mod tests;
mod tracepoint;
pub(crate) mod vendor;
mod words;

pub use list::IntoEvents;
pub(crate) use list::{Braces, collect, collect_grouped};
