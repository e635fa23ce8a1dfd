//! Whose events are counted, the groups that count them, and the check that those saw all of a run.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, ensure};
use pmcount::__program::diagnosis::{Fields, parse_cpu_list, threads_of};
use pmcount::__program::{Coverage, Followed, Witness, events_of, is_usage, lap, share_among};
use pmcount::{Builder, Count, Counts, Event, Group, Result, Target};

const ONLINE_CPUS: &str = "/sys/devices/system/cpu/online";

#[derive(PartialEq)]
pub enum Watched {
    /// The next command that this thread starts, from its exec on, and nothing of this thread.
    Command,
    /// Running processes, and the children that they start from now on.
    Processes(BTreeSet<u32>),
    Machine,
}

impl Watched {
    /// `None` for the command.
    pub fn description(&self) -> Option<String> {
        match self {
            Self::Command => None,
            Self::Processes(ids) => {
                let noun = if ids.len() == 1 {
                    "process"
                } else {
                    "processes"
                };
                let ids = Vec::from_iter(ids.iter().map(u32::to_string));
                Some(format!("{noun} {}", ids.join(", ")))
            }
            Self::Machine => Some("the whole machine".to_owned()),
        }
    }

    /// Whether nothing is left to count.
    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Processes(ids) if ids.iter().all(|id| has_exited(*id)))
    }

    pub fn open(&self, builder: &Builder) -> anyhow::Result<WatchedGroups> {
        let builder = builder.clone().multiplex(true);
        let events = events_of(&builder)?;
        let builders = match self {
            Self::Command => vec![builder.inherit(true).enable_on_exec(true)],
            Self::Processes(ids) => {
                let of = |&id| builder.clone().inherit(true).target(Target::Process(id));
                ids.iter().map(of).collect()
            }
            Self::Machine => {
                let shares = share_among(&builder, &online_cpus()?)?.into_iter();
                (shares.map(|(cpu, share)| share.target(Target::Cpu(cpu)))).collect()
            }
        };
        let groups: Vec<Group> =
            (builders.into_iter().map(Builder::group)).collect::<Result<_, _>>()?;
        for event in &events {
            let is_open = groups.iter().any(|group| group.events().contains(event));
            ensure!(is_open, "cannot count `{event}`: its CPUs are all offline");
        }
        Ok(WatchedGroups {
            events,
            groups,
            waits_for_exec: *self == Self::Command,
        })
    }
}

fn online_cpus() -> anyhow::Result<Vec<u32>> {
    let unreadable = || format!("cannot read {ONLINE_CPUS}");
    let list = fs::read_to_string(ONLINE_CPUS).with_context(unreadable)?;
    Ok(Vec::from_iter(
        parse_cpu_list(&list).with_context(unreadable)?,
    ))
}

/// A process stays listed until it is waited for, and its first thread can exit before the others.
fn has_exited(id: u32) -> bool {
    let status = Fields::status(id);
    let is_last = status.word("Threads", 0) == Some(1);
    status
        .word("State", 0)
        .is_none_or(|state: char| state == 'Z' && is_last)
}

/// A group for each process or CPU.
pub struct WatchedGroups {
    events: Vec<Event>,
    groups: Vec<Group>,
    waits_for_exec: bool,
}

impl WatchedGroups {
    pub fn start(&mut self) -> Result<()> {
        self.switched().try_for_each(Group::enable)
    }

    pub fn stop(&mut self) -> Result<()> {
        self.switched().try_for_each(Group::disable)
    }

    fn switched(&mut self) -> impl Iterator<Item = &mut Group> {
        self.groups.iter_mut().filter(|_| !self.waits_for_exec)
    }

    pub fn caveats(&self) -> Vec<String> {
        let caveats = self.groups.iter().flat_map(Group::caveats);
        caveats.map(ToString::to_string).collect()
    }

    /// Each event's total.
    pub fn read(&mut self) -> Result<Vec<Count>> {
        self.sums(|group| group.read())
    }

    /// Each event's count since the last lap.
    pub fn lap(&mut self) -> Result<Vec<Count>> {
        self.sums(lap)
    }

    fn sums(&mut self, read: fn(&mut Group) -> Result<Counts>) -> Result<Vec<Count>> {
        let parts: Vec<Counts> = self.groups.iter_mut().map(read).collect::<Result<_>>()?;
        let sum = |(at, event)| {
            let in_part = |part: &Counts| match part.len() == self.events.len() {
                true => Some(part[at]),
                false => part.get(event),
            };
            parts.iter().filter_map(in_part).sum()
        };
        Ok(self.events.iter().enumerate().map(sum).collect())
    }
}

pub struct CoverageCheck {
    /// The witness, or else the answer if there is nothing to follow or no way to follow it.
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
