//! Which events the gate looks at when none is named, and what it then cannot see.

use pmcount::Unit;

use crate::shared::comparable::{EventKind, listed};

#[derive(Clone, Copy, PartialEq)]
enum Nature {
    /// A count that rises with the work.
    Work,
    /// It follows the work, but the layout of code and data moves it too.
    Modelled,
    Time,
    /// Fault counts are repeatable, but they follow the memory that is touched, not the work that is
    /// done.
    Faults,
    /// The same work gives another count each time.
    Scheduling,
    /// The kernel's account of a command, which is coarse.
    Usage,
}

impl Nature {
    fn of(event: &EventKind) -> Self {
        match event.name.split(':').next() {
            Some("context-switches" | "cpu-migrations" | "cgroup-switches" | "sched") => {
                Self::Scheduling
            }
            _ if event.is_usage() => Self::Usage,
            _ if event.is_modelled() => Self::Modelled,
            Some(
                "page-faults" | "minor-faults" | "major-faults" | "alignment-faults"
                | "emulation-faults",
            ) => Self::Faults,
            _ if event.unit == Some(Unit::Nanoseconds) => Self::Time,
            _ => Self::Work,
        }
    }
}

fn having(events: &[EventKind], natures: &[Nature]) -> Vec<EventKind> {
    let events = events.iter().filter(|it| natures.contains(&Nature::of(it)));
    events.cloned().collect()
}

/// Times never repeat, so beside a count they would only make the gate fail at random.
pub fn usually_gated(events: &[EventKind]) -> Vec<EventKind> {
    let ranks: [&[Nature]; 4] = [
        &[Nature::Work, Nature::Faults],
        &[Nature::Modelled],
        &[Nature::Time],
        &[Nature::Usage],
    ];
    let mut by_rank = ranks.into_iter().map(|natures| having(events, natures));
    by_rank
        .find(|events| !events.is_empty())
        .unwrap_or_default()
}

/// Whether a time is among the events that `is_meant` accepts. A file that has a time beside its
/// faults was counted for the work done, as `stat` does by default.
pub fn has_time(events: &[EventKind], is_meant: impl Fn(&EventKind) -> bool) -> bool {
    having(events, &[Nature::Time]).iter().any(is_meant)
}

/// A warning, if of these events only faults are usually gated.
pub fn blindness(events: &[EventKind]) -> Option<String> {
    let faults = having(events, &[Nature::Faults]);
    if faults.is_empty() || !having(events, &[Nature::Work]).is_empty() {
        return None;
    }
    let times = having(events, &[Nature::Time]);
    let time = times.iter().min_by_key(|time| time.name == "wall-time");
    let other_way = time.map_or_else(String::new, |time| {
        format!(
            ", or gate a time with `--event {}` and a wide limit",
            time.name
        )
    });
    Some(format!(
        "the gate sees only {}, which does not rise with the work done; count \
         instructions, with `-e instructions-translated:u` if there is no PMU{other_way}",
        listed(&faults)
    ))
}
