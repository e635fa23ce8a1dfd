//! What has to be taken off a region's count.

use crate::sys::translate::Executions;

/// The instructions of pmcount's own that surround a region.
#[derive(Clone, Copy)]
pub(crate) struct Bracket<'a> {
    /// What ran for a region with nothing in it.
    pub empty: &'a Executions,
    /// How many regions were added up.
    pub regions: u64,
    /// An address in the function that holds the region.
    pub holder: u64,
}
