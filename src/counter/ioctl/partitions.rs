//! Dividing a `Group`'s events among kernel groups.

use std::collections::BTreeMap;

use crate::counter::count::Missing;
use crate::counter::perf::{Cores, PlannedEvent, probe};
use crate::counter::plan::Plan;
use crate::error::{ErrorKind, Result};
use crate::event::Pmu;

/// The members of one kernel group, as indices into `Plan::kernel_events`, with hardware first.
pub(super) type GroupMembers = Vec<usize>;

/// Makes as few partitions as the kernel allows. Without `multiplex`, all must fit the PMU at once.
/// Also says whether the hardware events were split for want of registers.
pub(super) fn divide(plan: &Plan, multiplex: bool) -> Result<(Vec<GroupMembers>, bool)> {
    let sets = if multiplex {
        split_to_fit(plan)?
    } else {
        probe::check(&plan.kernel_events, &plan.topology)?;
        vec![(0..plan.kernel_events.len()).collect()]
    };
    let events = &plan.kernel_events;
    let has_hardware = |set: &&GroupMembers| set.iter().any(|at| events[*at].is_hardware());
    let takes_turns = sets.iter().filter(has_hardware).count() > 1;
    let by_key = |set| partition(set, |at| group_key(plan, &events[at]));
    Ok((sets.into_iter().flat_map(by_key).collect(), takes_turns))
}

/// Events with the same key can share a kernel group. A group cannot span PMUs, except that
/// software events can join one on the CPU's PMU.
#[derive(PartialEq)]
enum GroupKey {
    Cores(Cores, u32),
    Software,
    Other(u32),
}

fn group_key(plan: &Plan, planned: &PlannedEvent) -> GroupKey {
    match planned.counted.pmu {
        Pmu::Other => GroupKey::Other(planned.counted.pmu_type),
        // In a hardware group, they would stop whenever the target is on another type of core.
        Pmu::Software if plan.topology.migrates || !plan.topology.types.is_empty() => {
            GroupKey::Software
        }
        Pmu::Core if planned.cores == Cores::UNSPECIFIED && plan.topology.migrates => {
            GroupKey::Cores(planned.cores, planned.counted.pmu_number())
        }
        Pmu::Software | Pmu::AnyCore | Pmu::Core => GroupKey::Cores(planned.cores, 0),
    }
}

/// Groups the items that have the same key, and keeps their order.
fn partition<K: PartialEq>(
    items: impl IntoIterator<Item = usize>,
    key_of: impl Fn(usize) -> K,
) -> Vec<GroupMembers> {
    let mut groups: Vec<(K, GroupMembers)> = Vec::new();
    for item in items {
        let key = key_of(item);
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, members)) => members.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups.into_iter().map(|(_, members)| members).collect()
}

/// Splits the events into sets that each fit the PMU. Those in one `{...}` stay together, unless
/// the braces are weak (`:W`) and hold too many. Other software events get a set of their own,
/// since they never wait for a register.
fn split_to_fit(plan: &Plan) -> Result<Vec<GroupMembers>> {
    let events = &plan.kernel_events;
    let fits = |set: &GroupMembers| {
        let members = Vec::from_iter(set.iter().map(|at| events[*at]));
        probe::check(&members, &plan.topology)
    };
    let (mut sets, mut filling, mut software) =
        (Vec::new(), GroupMembers::new(), GroupMembers::new());
    let break_if_weak = |unit: GroupMembers| {
        let is_weak = events[unit[0]].braces.is_some_and(|it| it.is_weak);
        match is_weak && fits(&unit).is_err() {
            true => partition(unit, |at| at),
            false => vec![unit],
        }
    };
    let units = partition(0..events.len(), |at| events[at].braces.ok_or(at));
    for unit in units.into_iter().flat_map(break_if_weak) {
        let members = || unit.iter().map(|at| &events[*at]);
        if !members().any(PlannedEvent::is_hardware) {
            software.extend(unit);
        } else if members().any(PlannedEvent::keeps_its_registers) {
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

/// Which kernel group holds one of the plan's events, and at what position.
#[derive(Clone, Copy, Debug)]
pub(super) struct Location {
    pub partition: usize,
    pub position: usize,
    /// The reason to give if the event ran for less time than it was enabled.
    pub shortfall: Missing,
    /// Whether its partition needs registers, and so may have to wait for them.
    pub can_wait: bool,
}

/// The location of each kernel event, in the order of the plan.
pub(super) fn locate(plan: &Plan, partitions: &[GroupMembers]) -> Vec<Location> {
    let mut locations = BTreeMap::new();
    for (partition, members) in partitions.iter().enumerate() {
        for (position, at) in members.iter().enumerate() {
            let planned = &plan.kernel_events[*at];
            // A count from one type of core cannot be scaled up to the time spent on another.
            let shortfall =
                match planned.is_hardware() && !plan.topology.is_covered_by(planned.cores) {
                    true => Missing::OtherCoreType,
                    false => Missing::Multiplexed,
                };
            let can_wait = plan.kernel_events[members[0]].is_hardware();
            locations.insert(
                at,
                Location {
                    partition,
                    position,
                    shortfall,
                    can_wait,
                },
            );
        }
    }
    locations.into_values().collect()
}
