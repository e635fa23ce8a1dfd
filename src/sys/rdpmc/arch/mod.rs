//! The read routines and a loop of known length, in one file for each CPU.

#[cfg(has_user_reads)]
#[macro_use]
mod assembly;

#[cfg(linux_aarch64)]
mod aarch64;
#[cfg(not(has_user_reads))]
mod portable;
#[cfg(linux_x86_64)]
mod x86_64;

#[cfg(linux_aarch64)]
pub(crate) use aarch64::*;
#[cfg(not(has_user_reads))]
pub(crate) use portable::*;
#[cfg(linux_x86_64)]
pub(crate) use x86_64::*;
