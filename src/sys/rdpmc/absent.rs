//! Stand-in for CPUs whose counters this crate cannot read from user space.

use super::epoch::Epoch;
use super::fence::Fence;
use super::request::{MapFailure, Member};
use super::snapshot::{ReadEntryPoints, RelayRoutine, Snapshot};
use crate::sys::perf::EventFd;

#[derive(Debug)]
pub(crate) enum PmuRegisters {}

impl PmuRegisters {
    pub fn map(
        _: &[Member<'_>],
        _: Option<&EventFd>,
        _: Fence,
        _: Epoch,
    ) -> Result<Self, MapFailure> {
        Err(MapFailure::Architecture)
    }

    pub fn are_offered(&self) -> bool {
        match *self {}
    }

    pub fn read(&self) -> Snapshot<()> {
        match *self {}
    }

    pub(super) fn relays(&self) -> Option<[RelayRoutine; 2]> {
        match *self {}
    }

    pub(super) fn entries<Tag>(&self, _: &'static Tag) -> ReadEntryPoints<Tag> {
        match *self {}
    }
}
