//! What to count: the events that were named, or the usual ones that this machine has.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use pmcount::__program::{events_of, is_usage, translated_events};
use pmcount::{Builder, Counter, ErrorKind, Event};

use super::options::CountingOptions;
use super::watched::Watched;
use crate::shared::output;

/// Four hardware events fit the registers of every x86 CPU at once, so none is an estimate.
const USUAL: &str = "wall-time,task-clock,page-faults,context-switches,cpu-migrations,\
                     instructions,cycles,branches,branch-misses,user_time,system_time,peak-memory";

/// What each `-d` adds.
const DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

pub struct Choice {
    pub builder: Builder,
    pub watched: Watched,
    /// Whether the command must be translated, and not counted by the kernel.
    pub is_translated: bool,
    pub has_peak_memory: bool,
}

/// Chooses the events, and checks that they open.
pub fn choose(
    options: &CountingOptions,
    watched: Watched,
    has_intervals: bool,
) -> anyhow::Result<Choice> {
    let is_whole_command = watched == Watched::Command && !has_intervals;
    let named = match options.events.is_empty() {
        true => Vec::new(),
        false => parse(&options.events)?,
    };
    let is_translated = are_translated(named.iter().copied())?;
    if let Some(event) = named.iter().find(|it| is_translated || is_usage(**it)) {
        ensure!(
            is_whole_command,
            "`{event}` is counted only for a whole command, and not with -p, -a or -I"
        );
    }
    ensure!(
        !is_translated || options.detailed == 0,
        "-d cannot go with translated events, as it would measure the translator's use of the caches"
    );

    let mut wanted = Vec::new();
    if named.is_empty() {
        let on_cpus = |event| match event {
            Event::TASK_CLOCK if watched == Watched::Machine => Event::CPU_CLOCK,
            _ => event,
        };
        wanted.extend(parse(&[USUAL])?.into_iter().map(on_cpus));
    }
    for detail in DETAILS.iter().take(options.detailed.into()) {
        wanted.extend(parse(&[detail])?);
    }
    wanted.retain(|event| !named.contains(event) && (is_whole_command || !is_usage(*event)));
    let added = those_present(wanted, is_whole_command)?;

    let added_names = added.iter().map(Event::to_string);
    let list = Vec::from_iter(options.events.iter().cloned().chain(added_names));
    // No counter has these, and the collector fills them in.
    let usage = Vec::from_iter(named.into_iter().chain(added).filter(|it| is_usage(*it)));
    let builder = usage.iter().fold(Counter::builder(list), Builder::optional);
    if !is_translated {
        watched.open(&builder)?;
    }
    Ok(Choice {
        builder,
        watched,
        is_translated,
        has_peak_memory: usage.iter().any(|it| it.unit() == pmcount::Unit::Bytes),
    })
}

fn parse(lists: &[impl pmcount::IntoEvents]) -> pmcount::Result<Vec<Event>> {
    events_of(&Counter::builder(lists))
}

/// Leaves out what this machine cannot count, and says so.
fn those_present(wanted: Vec<Event>, is_whole_command: bool) -> pmcount::Result<Vec<Event>> {
    let (mut present, mut absent) = (Vec::new(), BTreeMap::<&str, Vec<String>>::new());
    let mut lacks_instructions = false;
    for event in wanted {
        let trial = Counter::builder(event).inherit(true).enable_on_exec(true);
        let trial = trial.multiplex(true).optional(event).group()?;
        match trial.absent().first().filter(|_| !is_usage(event)) {
            None => present.push(event),
            Some(error) => {
                lacks_instructions |= event == Event::INSTRUCTIONS;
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
        let offer = match cfg!(has_translator) && lacks_instructions && is_whole_command {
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
    Ok(present)
}

fn are_translated(events: impl Iterator<Item = Event>) -> anyhow::Result<bool> {
    let (translated, others): (Vec<_>, Vec<_>) =
        events.partition(|it| translated_events().any(|known| known == *it));
    ensure!(
        !others.contains(&Event::INSTRUCTIONS_STEPPED),
        "cannot count `{}` for a command; `{}` gives the same count",
        Event::INSTRUCTIONS_STEPPED,
        Event::INSTRUCTIONS_TRANSLATED,
    );
    if let (Some(one), Some(other)) = (translated.first(), others.first()) {
        bail!(
            "cannot count `{other}` beside `{one}`, as it would measure the translator; count it \
             in another run of pmcount"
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
