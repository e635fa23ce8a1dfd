//! Stand-in for builds that have no translator, and so nothing to resolve.

use super::bracket::Bracket;
use super::list::Functions;
use crate::event::Quantity;
use crate::sys::translate::Executions;

pub(crate) fn boundaries() -> &'static [u64] {
    &[]
}

pub(crate) fn resolve(executions: &Executions, _: Bracket, _: Quantity) -> Functions {
    match *executions {}
}

pub(crate) fn find_allocators() -> bool {
    false
}
