//! Saying how the machines of two results differ, for the program.

use crate::bench::machine::Machine;
use crate::bench::{EventSummary, Summary};
use crate::text::Escaped;

/// Whether the result says where it was counted. Those of the first release do not.
pub fn has_machine(summary: &Summary) -> bool {
    summary.machine.is_some()
}

/// A phrase for each difference between the machines that can change a count, such as
/// "libc: glibc 2.36, then glibc 2.39". Text from the files is escaped for a terminal.
///
/// There is none if either result has no machine. The CPU is left out if both counts are portable.
pub fn machine_differences(old: &Summary, new: &Summary) -> Vec<String> {
    let (Some(before), Some(after)) = (&old.machine, &new.machine) else {
        return Vec::new();
    };
    let cpu = ("CPU", &before.cpu, &after.cpu);
    let others = [
        ("libc", &before.libc, &after.libc),
        ("target", &before.target, &after.target),
        ("engine", &before.engine, &after.engine),
    ];
    let cpu_matters = !(is_portable(old) && is_portable(new));
    let facts = cpu_matters.then_some(cpu).into_iter().chain(others);
    let facts = facts.filter_map(|(name, before, after)| {
        let (before, after) = (before.as_deref()?, after.as_deref()?);
        (before != after).then(|| phrase(name, before, after))
    });
    let measures = (before.applied.symmetric_difference(&after.applied))
        .map(|name| phrase(name, state(before, name), state(after, name)));
    let [one, other] = [before, after].map(|it| it.fixed_cpu.as_deref().unwrap_or("not recorded"));
    let fixed_cpu = (before.is_portable() && after.is_portable() && one != other)
        .then(|| phrase("fixed CPU", one, other));
    facts.chain(fixed_cpu).chain(measures).collect()
}

/// The numbers of environment variables of two commands, if they differ and so does a count.
pub fn environment_difference(old: &Summary, new: &Summary) -> Option<[usize; 2]> {
    let [before, after] = [old, new].map(|it| it.machine.as_ref()?.variables);
    let has_moved = (old.events.iter().zip(&new.events)).any(|(old, new)| old.min() != new.min());
    Some([before?, after?]).filter(|_| before != after && has_moved)
}

/// Whether the counts are known to be the same on another CPU model.
fn is_portable(summary: &Summary) -> bool {
    let asks_nothing = |event: &EventSummary| {
        let functions = event.functions();
        functions.is_some_and(|it| !it.all().iter().any(|it| it.asks_the_cpu()))
    };
    summary.machine.as_ref().is_some_and(Machine::is_portable)
        && summary.events.iter().all(asks_nothing)
}

fn state(machine: &Machine, name: &str) -> &'static str {
    match (
        machine.applied.contains(name),
        machine.refused.contains(name),
    ) {
        (true, _) => "applied",
        (_, true) => "refused",
        _ => "not asked for",
    }
}

fn phrase(name: &str, before: &str, after: &str) -> String {
    Escaped(&format!("{name}: {before}, then {after}")).to_string()
}
