//! Counting instructions with the trap flag: the CPU raises SIGTRAP after each one.

#[cfg(not(linux_x86_64))]
mod absent;
#[cfg(linux_x86_64)]
mod action;
#[cfg(linux_x86_64)]
mod decode;
#[cfg(linux_x86_64)]
mod detour;
#[cfg(linux_x86_64)]
mod handler;
#[cfg(linux_x86_64)]
mod kernel;
#[cfg(linux_x86_64)]
mod stepping;

#[cfg(not(linux_x86_64))]
pub(crate) use absent::{Stepping, steps};
#[cfg(linux_x86_64)]
pub(crate) use stepping::{Stepping, steps};
