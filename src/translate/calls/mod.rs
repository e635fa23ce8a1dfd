//! Making a tree of call paths from the trace that copies write.

mod stack;
mod tree;

pub(crate) use stack::{CallStack, Callee};
pub(crate) use tree::{CallTree, Sign};
