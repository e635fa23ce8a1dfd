//! Groups of the kernel's perf events: opening them, reading them and trying them out.

pub(crate) mod diagnosis;
mod hybrid_group;
mod kernel_group;
mod placement;
mod planned_event;
pub(crate) mod probe;
pub(crate) mod stall;
mod topdown;
mod topology;

pub(super) use hybrid_group::HybridGroup;
pub(super) use kernel_group::{BUFFER_WORDS, GroupRead, HEADER_WORDS, KernelGroup, ReadFailure};
pub(super) use placement::{DUMMY, Placement};
pub(super) use planned_event::{Cores, PlannedEvent};
pub(super) use stall::StallDetector;
pub(super) use topology::Topology;
