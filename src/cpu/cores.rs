//! The types of core of a hybrid CPU, as sysfs describes them.

use std::collections::BTreeSet;

use super::sysfs::{Device, Sysfs};

/// Far above the most CPUs that Linux can be built for.
const MAX_CPU_NUMBER: u32 = 1 << 16;

/// A PMU that serves only some of the CPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoreType {
    pub name: String,
    pub pmu_type: u32,
    pub cpus: BTreeSet<u32>,
}

impl CoreType {
    pub fn is_intel_performance(&self) -> bool {
        self.name == "cpu_core"
    }

    pub fn is_arm(&self) -> bool {
        self.name.starts_with("armv")
    }
}

/// Every type of core, lowest PMU number first. Empty unless there are several.
pub fn core_types() -> Vec<CoreType> {
    let types = live_core_types();
    if types.len() > 1 { types } else { Vec::new() }
}

/// Whether the kernel drives every x86 core through one PMU.
pub(crate) fn has_common_pmu() -> bool {
    Sysfs::system().exactly("cpu".into()).is_some()
}

/// The PMUs that list their CPUs and have one online, lowest number first.
pub(crate) fn live_core_types() -> Vec<CoreType> {
    // Listing every PMU takes a while, and Intel's have fixed names.
    let sysfs = Sysfs::system();
    let devices = if cfg!(has_cpuid) {
        let names = ["cpu_core", "cpu_atom", "cpu_lowpower"].into_iter();
        names
            .filter_map(|name| sysfs.exactly(name.into()))
            .collect()
    } else {
        sysfs.devices()
    };
    let describe = |device: Device| {
        let cpus = parse_cpu_list(&device.read("cpus")?).filter(|cpus| !cpus.is_empty())?;
        let Device { name, pmu_type, .. } = device;
        Some(CoreType {
            name,
            pmu_type,
            cpus,
        })
    };
    let mut types: Vec<CoreType> = devices.into_iter().filter_map(describe).collect();
    types.sort_by_key(|core| core.pmu_type);
    types
}

/// Parses the kernel's way of writing sets of CPUs, such as `0-3,8`.
pub fn parse_cpu_list(text: &str) -> Option<BTreeSet<u32>> {
    let mut cpus = BTreeSet::new();
    for range in text.trim().split(',').filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let last = last.parse().ok().filter(|last| *last < MAX_CPU_NUMBER)?;
        cpus.extend(first.parse::<u32>().ok()?..=last);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists_parse() {
        assert_eq!(parse_cpu_list("0-2,8\n"), Some([0, 1, 2, 8].into()));
        assert_eq!(parse_cpu_list("\n"), Some([].into()));
        assert_eq!(parse_cpu_list("0-4000000000"), None);
        assert_eq!(parse_cpu_list("one"), None);
    }
}
