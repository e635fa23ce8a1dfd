//! Which CPU this is, which PMUs the kernel shows, and what is known about their counters.

mod cores;
#[cfg(has_cpuid)]
mod cpuid;
mod identity;
mod sysfs;
mod table;
#[cfg(test)]
mod tests;

pub use cores::{CoreType, core_types, parse_cpu_list};
pub(crate) use cores::{has_common_pmu, live_core_types};
pub use identity::{Cpu, cpu_model};
pub(crate) use sysfs::{Device, Sysfs, in_any_case, is_word, words_in};
pub use table::IrqEvent;
pub(crate) use table::SPEC_LOCK_MAP_EVENT;
