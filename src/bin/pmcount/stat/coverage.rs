//! Checking that the kernel's counts of one run cover all of it.

use std::fs;

use anyhow::Context;
use pmcount::__program::{Coverage, Followed, Witness, events_of, is_usage};
use pmcount::{Builder, Event};

use super::watched::{Watched, online_cpus};

pub struct CoverageCheck {
    /// Or the answer, if there is nothing to follow or no way to follow it.
    witness: Result<Witness, Coverage>,
    /// The clock and the kernel's account of a command are not counters, and cannot be dropped.
    has_counters: bool,
}

impl CoverageCheck {
    pub fn start(watched: &Watched, builder: &Builder) -> anyhow::Result<Self> {
        let is_counter = |event: Event| event != Event::WALL_TIME && !is_usage(event);
        let has_counters = events_of(builder)?.into_iter().any(is_counter);
        let follow = |followed: Followed<'_>| anyhow::Ok(Witness::open(followed, &online_cpus()?)?);
        let witness = match watched {
            Watched::Machine => Err(Coverage::Whole),
            // A process may have too many threads for a descriptor on each CPU.
            Watched::Processes(ids) => {
                let threads = Vec::from_iter(ids.iter().flat_map(|id| threads_of(*id)));
                follow(Followed::Threads(&threads)).map_err(|_| Coverage::Unknown)
            }
            Watched::Command if !has_counters => {
                follow(Followed::NextCommand).map_err(|_| Coverage::Whole)
            }
            Watched::Command => Ok(follow(Followed::NextCommand).context(
                "cannot follow the command's processes, which takes two descriptors and 132 KiB of \
                 locked memory for each CPU",
            )?),
        };
        Ok(Self {
            witness,
            has_counters,
        })
    }

    pub fn end(self) -> Coverage {
        match self.witness.map_or_else(|known| known, Witness::coverage) {
            Coverage::LeftRunning => Coverage::LeftRunning,
            _ if !self.has_counters => Coverage::Whole,
            coverage => coverage,
        }
    }
}

fn threads_of(process: u32) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}
