//! Trial runs, for the faults that `perf_event_open` does not report.

use super::kernel_group::{KernelGroup, ReadFailure, Tally};
use super::refusal::Refusal;
use super::topology::{Cores, Topology};
use crate::Result;
use crate::cpu::CoreType;
use crate::event::Encoding;
use crate::sys;

const ITERATIONS: u64 = 100;

/// Checks that hardware tallies get their registers together, and that those which must move do.
///
/// The kernel accepts any group that would fit an empty PMU, even if the NMI watchdog means that it
/// can never run. A pinned trial goes ahead of multiplexed events, so only a lasting lack fails it.
pub(super) fn check(tallies: &[Tally], topology: &Topology) -> Result<()> {
    let on = |core: Option<&CoreType>| -> Vec<Tally> {
        let is_there = |tally: &&Tally| {
            topology
                .types_in(tally.cores)
                .any(|counting| Some(counting) == core)
        };
        let unplaced = |tally: &&Tally| core.is_none() && tally.cores == Cores::UNSPECIFIED;
        let hardware = tallies
            .iter()
            .filter(|tally| tally.is_hardware() && (is_there(tally) || unplaced(tally)));
        hardware
            .map(|tally| core.map_or(*tally, |core| tally.on(core)))
            .collect()
    };
    topology
        .types()
        .iter()
        .map(Some)
        .chain([None])
        .try_for_each(|core| check_on_one_pmu(&on(core)))
}

pub(super) fn check_on_one_pmu(hardware: &[Tally]) -> Result<()> {
    if hardware.is_empty() {
        return Ok(());
    }
    let Some(counts) = count_spin(hardware)? else {
        return Ok(());
    };
    for (tally, counted) in hardware.iter().zip(counts) {
        let counts = |event| tally.counted.user && tally.counted.counts_same_as(event);
        let instructions = if counts(Encoding::INSTRUCTIONS) {
            Some(counted)
        } else if counted == 0 && (counts(Encoding::CYCLES) || counts(Encoding::BRANCHES)) {
            count_spin(&[Tally::INSTRUCTIONS])
                .ok()
                .flatten()
                .map(|counts| counts[0])
        } else {
            None
        };
        let executed = ITERATIONS * sys::SPIN_INSTRUCTIONS;
        if let Some(counted) = instructions.filter(|counted| *counted < executed / 2) {
            return Err(Refusal::NotCounting { counted, executed }.of(tally.event));
        }
    }
    Ok(())
}

fn count_spin(tallies: &[Tally]) -> Result<Option<Vec<u64>>> {
    let group = KernelGroup::open_pinned(tallies)?;
    count(&group, || sys::spin(ITERATIONS))
}

/// Runs `work` under a fresh pinned group. `None` if the group missed some of it, as it does on
/// the other type of core of a hybrid CPU.
pub(super) fn count(group: &KernelGroup, work: impl FnOnce()) -> Result<Option<Vec<u64>>> {
    let mut buffer = vec![0; group.words()];
    group
        .enable()
        .map_err(|errno| group.error(ReadFailure::Os(errno)))?;
    work();
    let sample = group
        .read(&mut buffer)
        .map_err(|failure| group.error(failure))?;
    Ok((sample.times.running >= sample.times.enabled).then(|| sample.values.to_vec()))
}
