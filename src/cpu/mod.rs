//! Which CPU this is, which PMUs the kernel shows, and what is known about their counters.

mod cores;
#[cfg(has_cpuid)]
mod cpuid;
mod identity;
mod model;
mod sysfs;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use cores::{
    CoreDesign, CoreType, core_types, has_common_pmu, live_core_types, parse_cpu_list,
};
pub(crate) use identity::Cpu;
pub(crate) use model::model;
pub(crate) use sysfs::{Device, Reach, Sysfs, in_any_case, is_word, words_in};
pub(crate) use table::{IrqEvent, SPEC_LOCK_MAP_EVENT};
