//! Everything that knows an opcode or a register. The rest of the translator uses only these names.

mod x86_64;

pub(crate) use x86_64::*;
