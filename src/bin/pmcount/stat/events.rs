//! What to count: the events that were named, or the usual ones that this machine has.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use pmcount::{Builder, Counter, ErrorKind, Event, IntoEvents};

use crate::shared::output;

/// Four hardware events fit the registers of every x86 CPU at once, so none is an estimate.
const USUAL: [Event; 9] = [
    Event::WALL_TIME,
    Event::TASK_CLOCK,
    Event::PAGE_FAULTS,
    Event::CONTEXT_SWITCHES,
    Event::CPU_MIGRATIONS,
    Event::INSTRUCTIONS,
    Event::CYCLES,
    Event::BRANCHES,
    Event::BRANCH_MISSES,
];

/// Counts the next command that this thread starts, from its exec on, and nothing of this thread.
pub fn of_command(events: impl IntoEvents) -> Builder {
    Counter::builder(events)
        .inherit(true)
        .enable_on_exec(true)
        .multiplex(true)
}

pub fn choose(named: &[String]) -> pmcount::Result<Builder> {
    if !named.is_empty() {
        return Ok(of_command(named));
    }
    let (mut present, mut absent) = (Vec::new(), BTreeMap::<&str, Vec<String>>::new());
    for event in USUAL {
        match of_command(event).optional(event).group()?.absent().first() {
            None => present.push(event),
            Some(error) => {
                let alike = absent.entry(in_short(error.kind())).or_default();
                alike.push(event.to_string());
            }
        }
    }
    if !absent.is_empty() {
        let lists = absent
            .iter()
            .map(|(why, events)| format!("{} ({why})", events.join(", ")));
        let lists: Vec<String> = lists.collect();
        let can_translate = cfg!(has_translator) && !present.contains(&Event::INSTRUCTIONS);
        let offer = match can_translate {
            true => format!(
                "`-e {}` counts exactly with no PMU; ",
                Event::INSTRUCTIONS_TRANSLATED
            ),
            false => String::new(),
        };
        output::note(format_args!(
            "left out {}; {offer}see `pmcount doctor`",
            lists.join(" and ")
        ));
    }
    Ok(of_command(present))
}

/// Whether the command must be translated, and not counted by the kernel.
pub fn are_translated(events: impl Iterator<Item = Event>) -> anyhow::Result<bool> {
    const TRANSLATED: [Event; 2] = [Event::INSTRUCTIONS_TRANSLATED, Event::BRANCHES_TRANSLATED];
    let (translated, others): (Vec<_>, Vec<_>) = events.partition(|it| TRANSLATED.contains(it));
    ensure!(
        !others.contains(&Event::INSTRUCTIONS_STEPPED),
        "cannot count `{}` for a command; `{}` gives the same count",
        Event::INSTRUCTIONS_STEPPED,
        Event::INSTRUCTIONS_TRANSLATED,
    );
    if let (Some(one), Some(other)) = (translated.first(), others.first()) {
        bail!(
            "cannot count `{other}` beside `{one}`, as it would measure the translator; count it \
             with another `pmcount stat`"
        );
    }
    Ok(!translated.is_empty())
}

fn in_short(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::NoPmu => "no PMU",
        ErrorKind::PermissionDenied => "not permitted",
        ErrorKind::Seccomp => "blocked by seccomp",
        ErrorKind::NotCounting => "the counter does not move",
        _ => "not offered here",
    }
}
