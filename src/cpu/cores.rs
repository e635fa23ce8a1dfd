//! The types of core of a hybrid CPU, as sysfs describes them.

use std::collections::BTreeSet;
use std::fs;

/// Far above the most CPUs that Linux can be built for.
const MAX_CPU_NUMBER: u32 = 1 << 16;

/// A PMU that serves only some of the CPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CoreType {
    pub name: String,
    pub pmu_type: u32,
    pub cpus: BTreeSet<u32>,
}

/// Every type of core, lowest PMU number first. Empty unless there are several.
pub(crate) fn core_types() -> Vec<CoreType> {
    let pmus = fs::read_dir("/sys/bus/event_source/devices")
        .into_iter()
        .flatten()
        .flatten();
    let describe = |pmu: fs::DirEntry| {
        let read = |file| fs::read_to_string(pmu.path().join(file)).ok();
        Some(CoreType {
            cpus: parse_cpu_list(&read("cpus")?).filter(|cpus| !cpus.is_empty())?,
            pmu_type: read("type")?.trim().parse().ok()?,
            name: pmu.file_name().into_string().ok()?,
        })
    };
    let mut types: Vec<CoreType> = pmus.filter_map(describe).collect();
    types.sort_by_key(|core| core.pmu_type);
    if types.len() > 1 { types } else { Vec::new() }
}

/// Parses the kernel's way of writing sets of CPUs, such as `0-3,8`.
pub(crate) fn parse_cpu_list(text: &str) -> Option<BTreeSet<u32>> {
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
