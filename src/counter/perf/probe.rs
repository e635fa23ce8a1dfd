//! Trial runs, for the faults that `perf_event_open` does not report.

use super::kernel_group::KernelGroup;
use super::planned_event::PlannedEvent;
use super::topology::Topology;
use crate::counter::refusal::{Refusal, TRIAL_INSTRUCTIONS};
use crate::counter::undo::Confinement;
use crate::cpu::CoreType;
use crate::error::Result;
use crate::event::{Encoding, Event};
use crate::sys;
use crate::sys::Modifiers;

const ITERATIONS: u64 = TRIAL_INSTRUCTIONS / sys::SPIN_INSTRUCTIONS;

/// Events that any loop moves.
const CONTROLS: [PlannedEvent; 3] = [
    PlannedEvent::plain(Event::INSTRUCTIONS, Encoding::INSTRUCTIONS),
    PlannedEvent::plain(Event::CYCLES, Encoding::CYCLES),
    PlannedEvent::plain(Event::BRANCHES, Encoding::BRANCHES),
];

/// Checks that hardware events get their registers together, and that those which must move do.
///
/// The kernel accepts any group that would fit an empty PMU, even one that can never run because
/// the NMI watchdog holds a register. The trial is pinned and so displaces multiplexed events. It
/// fails only if the registers are taken for good.
pub(crate) fn check(members: &[PlannedEvent], topology: &Topology) -> Result<()> {
    let on = |core: Option<&CoreType>| -> Vec<PlannedEvent> {
        let is_there = |it: &&PlannedEvent| {
            it.is_hardware() && topology.each_in(it.cores).any(|its| its == core)
        };
        Vec::from_iter(members.iter().filter(is_there).map(|it| it.on(core)))
    };
    check_on_one_pmu(&on(None), None)?;
    let (mut home, mut elsewhere) = (None, Vec::new());
    for core in &topology.types {
        let hardware = on(Some(core));
        match check_on_one_pmu(&hardware, Some(core))? {
            _ if hardware.is_empty() => {}
            ProbeOutcome::Passed => home = Some(core),
            ProbeOutcome::NotRun => elsewhere.push((core, hardware)),
        }
    }
    // If the thread may not run on a type of core, that type is not tried. Should the group not fit
    // there, its running time will show it.
    let outcome = elsewhere.iter().try_for_each(|(core, hardware)| {
        Confinement::to(&core.cpus).map_or(Ok(()), |_confined| {
            check_on_one_pmu(hardware, Some(core)).map(drop)
        })
    });
    if !elsewhere.is_empty() {
        // Widening the affinity again does not move the thread back.
        drop(home.and_then(|core| Confinement::to(&core.cpus)));
    }
    outcome
}

pub(crate) enum ProbeOutcome {
    Passed,
    /// There was nothing to try, or the thread was on another type of core.
    NotRun,
}

/// Tries events that are already placed on `core`.
pub(crate) fn check_on_one_pmu(
    hardware: &[PlannedEvent],
    core: Option<&CoreType>,
) -> Result<ProbeOutcome> {
    if hardware.is_empty() {
        return Ok(ProbeOutcome::NotRun);
    }
    let Some(counts) = count_spin(hardware)? else {
        return Ok(ProbeOutcome::NotRun);
    };
    let stuck = |event, control, counted| Err(Refusal::NotCounting { control, counted }.of(event));
    for (planned, &counted) in hardware.iter().zip(&counts) {
        if counted < least_count(planned.counted) {
            return stuck(planned.event, planned.event, counted);
        }
    }
    // 0 is the right count for a rare event, so other events must show whether the PMU works.
    if counts.iter().all(|counted| *counted == 0)
        && let Some(control) = silent_control(core)
    {
        return stuck(hardware[0].event, control, 0);
    }
    Ok(ProbeOutcome::Passed)
}

/// The least that a working counter shows for the loop.
fn least_count(encoding: Encoding) -> u64 {
    let counts = |event| encoding.counts_same_as(event);
    if !encoding.has(Modifiers::USER) || encoding.has(Modifiers::ONLY_GUEST) {
        0
    } else if counts(Encoding::INSTRUCTIONS) {
        TRIAL_INSTRUCTIONS / 2
    } else {
        u64::from(counts(Encoding::CYCLES) || counts(Encoding::BRANCHES))
    }
}

/// If every control that can be tried counts nothing, the first of them.
fn silent_control(core: Option<&CoreType>) -> Option<Event> {
    let mut silent = None;
    for control in CONTROLS {
        match count_spin(&[control.on(core)]) {
            Ok(Some(counts)) if counts[0] > 0 => return None,
            Ok(Some(_)) => silent = silent.or(Some(control.event)),
            Ok(None) | Err(_) => {}
        }
    }
    silent
}

fn count_spin(members: &[PlannedEvent]) -> Result<Option<Vec<u64>>> {
    let group = KernelGroup::open_pinned(members)?;
    count(&group, || sys::spin(ITERATIONS))
}

/// Runs `work` under a fresh pinned group. `None` if the group missed some of it, as it does on
/// the other type of core of a hybrid CPU.
pub(crate) fn count(group: &KernelGroup, work: impl FnOnce()) -> Result<Option<Vec<u64>>> {
    let mut buffer = vec![0; group.words()];
    group.enable().map_err(|errno| group.error(errno))?;
    work();
    let sample = group.read(&mut buffer).map_err(|it| group.error(it))?;
    Ok((sample.times.running >= sample.times.enabled).then(|| sample.values.to_vec()))
}
