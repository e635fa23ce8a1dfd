//! What only the `pmcount` program needs. The program sees this module as `pmcount::__program`.

mod catalogue;
mod collector;
mod command;
pub mod diagnosis;
mod differences;
mod fixed_random;
mod launch;
mod origin;
mod portable;
mod profile;
#[cfg(has_translator)]
mod suite;
mod witness;

pub use crate::bench::event_summary::unit_spelling;
pub use crate::bench::origin::{Origin, Tree, git_in};
pub use crate::bench::table::{event_cells, metric_cell};
pub use crate::profile::read::amount::RunningTotal;
pub use crate::profile::read::sums::{Calls, LabelRows, RowAmounts, Sums};
pub use crate::text::{
    Align, Escaped, Grouped, aligned, counted, matches, matches_loosely, needs_escape, rounded,
};
pub use collector::{Collector, EventRuns, failure, mean_of, shortfalls, unit_name};
pub use differences::{environment_difference, has_machine, machine_differences};
pub use origin::{origin_of, with_compiler, with_origin};
pub use profile::{Ancestor, ancestors, running_totals, select_labels};

use crate::counter::{Builder, Counts, Group};
use crate::error::{Error, Result};
use crate::event::{Event, Recipe};
pub use crate::functions::call_path::marking_recursion;
pub use crate::functions::function::locations_of;
pub use crate::functions::own::{as_compiled, in_own_files};
pub use crate::functions::source_file::{LineHash, Location, SourceFile};
pub use crate::sys::launch::{
    Followed, Usage, defer_interruptions, die_like, interruption, is_used_up, start_by_fork,
    wait_with_usage,
};
pub use catalogue::{CatalogueEntry, EventCatalogue, EventCode, NameOrigin, codes, home_cpu};
pub use command::*;
pub use launch::{CpuChoice, Ended, Execute, Launch, Setting};
#[cfg(has_translator)]
pub use suite::*;
pub use witness::{Coverage, Witness};

/// Whether only a reader can count the event, in a region of its own thread.
pub fn is_counted_only_in_regions(event: Event) -> bool {
    event.instrument().is_some()
}

/// The events that translation counts.
pub fn translated_events() -> impl Iterator<Item = Event> {
    Event::translated()
}

/// Whether the environment asks for calls to be traced.
pub fn wants_calls() -> Result<bool> {
    Ok(crate::counter::environment::calls()? == Some(true))
}

/// Whether the kernel reports the event only when a command has ended.
pub fn is_usage(event: Event) -> bool {
    matches!(event.recipe(), Recipe::Usage(_))
}

/// The events of a builder.
pub fn events_of(builder: &Builder) -> Result<Vec<Event>> {
    builder.events()
}

/// For each of these CPUs, the events to open on it so that the whole machine is counted once. A CPU
/// with none is left out.
pub fn share_among(builder: &Builder, cpus: &[u32]) -> Result<Vec<(u32, Builder)>> {
    let homes = Vec::from_iter(builder.events()?.into_iter().map(|it| (it, it.cpus())));
    let share = |&cpu: &u32| {
        let at_home = homes
            .iter()
            .filter(|(_, cpus)| cpus.as_ref().is_none_or(|it| it.contains(&cpu)));
        let events = Vec::from_iter(at_home.map(|&(event, _)| event));
        (!events.is_empty()).then(|| (cpu, builder.clone().keeping(|it| events.contains(&it))))
    };
    Ok(cpus.iter().filter_map(share).collect())
}

/// A group's counts since the last call, or since it was opened.
pub fn lap(group: &mut Group) -> Result<Counts> {
    group.lap()
}

/// Leaves out a result's other events, and the metrics that need them.
pub fn retain_events(summary: &mut crate::bench::Summary, names: &[String]) {
    summary.events.retain(|it| names.contains(&it.name));
    (summary.metrics).retain(|it| names.contains(&it.numerator) && names.contains(&it.denominator));
}

/// An error's message without the event's name, so that equal reasons compare equal.
pub fn reason(error: &Error) -> String {
    (error.as_cause().reason()).unwrap_or_else(|| error.to_string())
}
