//! `Counter` and `Group`, which the kernel switches and reads.

mod counter;
mod group;
mod group_instance;
mod group_set;
mod instances;
mod partitions;
mod reference_clock;
mod threads;

pub use counter::Counter;
pub use group::Group;
pub(super) use group_set::GroupSet;
