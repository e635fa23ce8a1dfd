//! The system calls that only the `pmcount` program makes.

pub(crate) mod launch;
#[cfg(has_tracer)]
pub(crate) mod trace;
