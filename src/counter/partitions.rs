//! Dividing a `Group`'s events among kernel groups.

use super::kernel_group::PlannedEvent;
use super::plan::Plan;
use super::probe;
use super::topology::Cores;
use crate::error::{ErrorKind, Result};
use crate::event::Pmu;

/// The positions in the plan of tallies that one kernel group holds, hardware first.
pub(super) type Partition = Vec<usize>;

pub(super) struct Division {
    pub partitions: Vec<Partition>,
    /// Whether the hardware events were split for want of registers.
    pub takes_turns: bool,
}

/// As few partitions as the kernel allows. Without `multiplex`, they must all fit the PMU at once.
pub(super) fn divide(plan: &Plan, multiplex: bool) -> Result<Division> {
    let sets = if multiplex {
        split_to_fit(plan)?
    } else {
        probe::check(&plan.tallies, &plan.topology)?;
        vec![(0..plan.tallies.len()).collect()]
    };
    let has_hardware = |set: &&Partition| set.iter().any(|at| plan.tallies[*at].is_hardware());
    Ok(Division {
        takes_turns: sets.iter().filter(has_hardware).count() > 1,
        partitions: sets
            .into_iter()
            .flat_map(|set| partition(set, |at| home(plan, &plan.tallies[at])))
            .collect(),
    })
}

/// A kernel group cannot span PMUs, though software events can join the CPU's own.
#[derive(PartialEq)]
enum Home {
    Cores(Cores, u32),
    Software,
    Other(u32),
}

fn home(plan: &Plan, tally: &PlannedEvent) -> Home {
    match tally.counted.pmu {
        Pmu::Other => Home::Other(tally.counted.pmu_type),
        // They would stop with the hardware whenever the target is on another type of core.
        Pmu::Software if plan.topology.migrates || !plan.topology.types().is_empty() => {
            Home::Software
        }
        Pmu::Core if tally.cores == Cores::UNSPECIFIED && plan.topology.migrates => {
            Home::Cores(tally.cores, tally.counted.pmu_number())
        }
        Pmu::Software | Pmu::AnyCore | Pmu::Core => Home::Cores(tally.cores, 0),
    }
}

/// Groups the items that have the same key, and keeps their order.
fn partition<K: PartialEq>(
    items: impl IntoIterator<Item = usize>,
    key_of: impl Fn(usize) -> K,
) -> Vec<Partition> {
    let mut parts: Vec<(K, Partition)> = Vec::new();
    for item in items {
        let key = key_of(item);
        match parts.iter_mut().find(|(known, _)| *known == key) {
            Some((_, part)) => part.push(item),
            None => parts.push((key, vec![item])),
        }
    }
    parts.into_iter().map(|(_, part)| part).collect()
}

/// Sets that each fit the PMU. Events that were written in one pair of braces stay together,
/// unless those are weak and too full. Other software events are kept apart, as they need no turns.
fn split_to_fit(plan: &Plan) -> Result<Vec<Partition>> {
    let fits = |set: &Partition| {
        probe::check(
            &set.iter().map(|at| plan.tallies[*at]).collect::<Vec<_>>(),
            &plan.topology,
        )
    };
    let (mut sets, mut filling, mut software) = (Vec::new(), Partition::new(), Partition::new());
    let break_if_weak = |unit: Partition| {
        let is_weak = plan.tallies[unit[0]].braces.is_some_and(|it| it.is_weak);
        match is_weak && fits(&unit).is_err() {
            true => partition(unit, |at| at),
            false => vec![unit],
        }
    };
    let units = partition(0..plan.tallies.len(), |at| {
        plan.tallies[at].braces.ok_or(at)
    });
    for unit in units.into_iter().flat_map(break_if_weak) {
        let tallies = || unit.iter().map(|at| &plan.tallies[*at]);
        if !tallies().any(PlannedEvent::is_hardware) {
            software.extend(unit);
        } else if tallies().any(PlannedEvent::keeps_its_registers) {
            fits(&unit)?;
            sets.push(unit);
        } else {
            let mut larger = [&filling[..], &unit].concat();
            larger.sort_unstable();
            match fits(&larger) {
                Ok(()) => filling = larger,
                Err(error) if error.kind() == ErrorKind::TooManyEvents && !filling.is_empty() => {
                    fits(&unit)?;
                    sets.push(std::mem::replace(&mut filling, unit));
                }
                Err(error) => return Err(error),
            }
        }
    }
    sets.extend([filling, software]);
    Ok(sets)
}
