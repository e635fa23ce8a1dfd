//! Which CPU is the quietest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use std::{fs, thread};

use crate::cpu::{core_types, parse_cpu_list};

/// Five of the ticks that `/proc/stat` counts in.
const WATCH: Duration = Duration::from_millis(50);

type PerCpu = BTreeMap<u32, u64>;

/// What is known about a CPU. The fields are in order of weight, and less is better.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_shared: bool,
    speed: Reverse<u64>,
    /// The ticks of the CPU and of its SMT siblings, which share the core.
    busy_ticks: u64,
    interrupts: u64,
    /// The kernel keeps its own chores on the first CPUs.
    cpu: Reverse<u32>,
}

pub(super) fn best_first(allowed: &BTreeSet<u32>) -> Vec<u32> {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let performance = core_types()
        .into_iter()
        .find(|it| it.is_intel_performance());
    let wait = || thread::sleep(WATCH);
    rank(allowed, performance.map(|core| core.cpus), read, wait)
}

fn rank(
    allowed: &BTreeSet<u32>,
    performance_cores: Option<BTreeSet<u32>>,
    read: impl Fn(&str) -> String,
    wait: impl FnOnce(),
) -> Vec<u32> {
    let sysfs = |file: &str| read(&format!("/sys/devices/system/cpu/{file}"));
    let list = |file: &str| parse_cpu_list(&sysfs(file)).unwrap_or_default();
    let isolated = list("isolated");
    // `isolcpus` takes its CPUs out of every default mask. A narrower mask is the user's choice.
    let is_default = *allowed == &list("online") - &isolated;
    let candidates = if is_default {
        allowed | &isolated
    } else {
        allowed.clone()
    };
    if candidates.len() < 2 {
        return candidates.into_iter().collect();
    }

    let sample = || {
        [
            busy_ticks(&read("/proc/stat")),
            interrupts(&read("/proc/interrupts")),
        ]
    };
    let before = sample();
    wait();
    let after = sample();
    let [ticks, interrupts] = [0, 1].map(|kind| {
        let (before, after) = (&before[kind], &after[kind]);
        move |cpu: u32| {
            after
                .get(&cpu)
                .zip(before.get(&cpu))
                .map_or(0, |(a, b)| a.saturating_sub(*b))
        }
    });
    let mut ranks: Vec<Rank> = candidates
        .into_iter()
        .map(|cpu| {
            let mut core = list(&format!("cpu{cpu}/topology/thread_siblings_list"));
            core.insert(cpu);
            let capacity = || {
                sysfs(&format!("cpu{cpu}/cpu_capacity"))
                    .trim()
                    .parse()
                    .unwrap_or(0)
            };
            Rank {
                is_shared: !isolated.contains(&cpu),
                speed: Reverse(
                    performance_cores
                        .as_ref()
                        .map_or_else(capacity, |cpus| cpus.contains(&cpu).into()),
                ),
                busy_ticks: core.into_iter().map(ticks).sum(),
                interrupts: interrupts(cpu),
                cpu: Reverse(cpu),
            }
        })
        .collect();
    ranks.sort();
    ranks.into_iter().map(|rank| rank.cpu.0).collect()
}

fn busy_ticks(stat: &str) -> PerCpu {
    /// User, nice, system, interrupts, soft interrupts and stolen time.
    const BUSY: [usize; 6] = [1, 2, 3, 6, 7, 8];
    let parse = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let cpu = fields.first()?.strip_prefix("cpu")?.parse().ok()?;
        let ticks = BUSY
            .iter()
            .filter_map(|at| fields.get(*at)?.parse::<u64>().ok());
        Some((cpu, ticks.sum()))
    };
    stat.lines().filter_map(parse).collect()
}

fn interrupts(table: &str) -> PerCpu {
    let mut lines = table.lines();
    let titles = lines.next().unwrap_or_default().split_whitespace();
    let cpus: Vec<u32> = titles
        .filter_map(|title| title.strip_prefix("CPU")?.parse().ok())
        .collect();
    let mut totals = PerCpu::new();
    for line in lines {
        let counts = line
            .split_whitespace()
            .skip(1)
            .map_while(|count| count.parse::<u64>().ok());
        for (cpu, count) in cpus.iter().zip(counts) {
            *totals.entry(*cpu).or_default() += count;
        }
    }
    totals
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Ranks four CPUs. Over the wait CPU 3 is busy, and CPU 2 takes the most interrupts.
    fn ranked(allowed: &[u32], performance: Option<&[u32]>, files: &[(&str, &str)]) -> Vec<u32> {
        let elapsed = Cell::new(0);
        let read = |path: &str| match (path, elapsed.get()) {
            ("/proc/stat", n) => format!(
                "cpu  9 9 9 9\ncpu0 900 0 0 {n}\ncpu1 0 0 0 {n}\ncpu2 0 0 0 {n}\ncpu3 0 0 {n} 0\n"
            ),
            ("/proc/interrupts", n) => {
                format!("  CPU0 CPU1 CPU2 CPU3\n 24: 7 7 {n} 0 IO-APIC 5-edge\nERR: 0\n")
            }
            _ if path.ends_with("online") => "0-3\n".to_owned(),
            _ => files
                .iter()
                .find(|file| path.ends_with(file.0))
                .map_or("", |file| file.1)
                .to_owned(),
        };
        let set = |cpus: &[u32]| cpus.iter().copied().collect();
        rank(&set(allowed), performance.map(set), read, || elapsed.set(5))
    }

    const ALL: &[u32] = &[0, 1, 2, 3];

    #[test]
    fn idle_cpus_with_few_interrupts_come_first() {
        assert_eq!(ranked(ALL, None, &[]), [1, 0, 2, 3]);
        assert_eq!(ranked(&[2, 3], None, &[]), [2, 3]);
    }

    #[test]
    fn a_busy_sibling_counts() {
        let files = [("cpu1/topology/thread_siblings_list", "1,3\n")];
        assert_eq!(ranked(ALL, None, &files)[..2], [0, 2]);
    }

    #[test]
    fn an_isolated_cpu_wins_unless_the_user_left_it_out() {
        let files = [("isolated", "2\n")];
        assert_eq!(ranked(ALL, None, &files)[0], 2);
        assert_eq!(ranked(&[0, 1, 3], None, &files)[0], 2);
        assert_eq!(ranked(&[0, 3], None, &files), [0, 3]);
    }

    #[test]
    fn performance_cores_come_before_idle_ones() {
        assert_eq!(ranked(ALL, Some(&[2, 3]), &[]), [2, 3, 1, 0]);
        let files = [("cpu3/cpu_capacity", "1024\n"), ("cpu_capacity", "446\n")];
        assert_eq!(ranked(ALL, None, &files), [3, 1, 0, 2]);
    }
}
