//! A group that follows its target over every type of core, as one copy for each.
//!
//! A copy counts only while the target is on its type of core, so the counts are added unscaled.
//! The kernel reads one copy at a time, and the target runs on in between. So the outer copies are
//! read before and after the innermost, and the two reads are averaged. That gives their value at the
//! instant of the middle read, whichever type of core the target is on. With `Σ` over the outer copies:
//!
//! ```text
//! value       = inner.value   + Σ (before.value + after.value) / 2
//! enabled     = inner.enabled
//! running     = inner.running + Σ after.running
//! uncertainty =                 Σ (after.running - before.running)
//! ```
//!
//! The average is right only if the reads are evenly spaced, so every round must run the same
//! instructions. That is why the code multiplies by 0 or 1 where it would otherwise branch.

use std::hint::black_box;

use super::kernel_group::{GroupRead, HEADER_WORDS, KernelGroup, ReadFailure};
use super::placement::Placement;
use super::planned_event::{Cores, PlannedEvent};
use super::topology::Topology;
use crate::counter::count::Times;
use crate::error::Result;
use crate::sys::Errno;

/// A reading's first words are its uncertainty and the two times.
const UNCERTAINTY: usize = 0;
const ENABLED: usize = 1;
const RUNNING: usize = 2;

#[derive(Debug)]
pub(crate) struct HybridGroup {
    /// The copy for the first type of core, which is enabled last and disabled first. Its read is
    /// the longest, since only that type has topdown metrics and their extra leader. Its enabled time is the
    /// group's.
    pub inner: KernelGroup,
    outer: Vec<KernelGroup>,
    /// The copies in the order of reading, with `outer.len()` for the inner one.
    order: Vec<usize>,
    /// The time for which outer copies ran while the inner one was off.
    surplus: u64,
    /// The missed time when the group was last disabled.
    missed: u64,
}

impl HybridGroup {
    pub fn open(
        members: &[PlannedEvent],
        cores: Cores,
        topology: &Topology,
        placement: Placement,
    ) -> Result<Self> {
        let copy = |core| Vec::from_iter(members.iter().map(|planned| planned.on(core)));
        let open = |core| KernelGroup::open(&copy(core), placement);
        let mut outer = topology
            .each_in(cores)
            .map(open)
            .collect::<Result<Vec<_>>>()?;
        Ok(Self {
            inner: outer.swap_remove(0),
            order: reading_order(outer.len()),
            outer,
            surplus: 0,
            missed: 0,
        })
    }

    /// The only copy, unless there are several.
    #[inline]
    pub fn alone(&self) -> Option<&KernelGroup> {
        self.outer.is_empty().then_some(&self.inner)
    }

    /// How many words of buffer [`read`](Self::read) needs.
    #[inline]
    pub fn words(&self) -> usize {
        self.inner.words() * if self.outer.is_empty() { 1 } else { 2 }
    }

    #[inline]
    pub fn enable(&self) -> Result<(), Errno> {
        self.outer.iter().try_for_each(KernelGroup::enable)?;
        self.inner.enable()
    }

    #[inline]
    pub fn disable(&self) -> Result<(), Errno> {
        let inner = self.inner.disable();
        self.outer
            .iter()
            .rev()
            .fold(inner, |outcome, copy| outcome.and(copy.disable()))
    }

    /// Call this after `disable`, if there are outer copies. They run a little longer than the inner
    /// one each time. Unless that is taken off, it adds up and can hide time in which no copy counted.
    pub fn write_off_surplus(&mut self, buffer: &mut [u64]) {
        if self.read(buffer).is_ok() {
            let Times { enabled, running } = self.inner.sample(buffer).times;
            self.surplus += running.saturating_add(self.missed).saturating_sub(enabled);
            self.missed = self.missed.max(enabled.saturating_sub(running));
        }
    }

    /// Reads into the start of `buffer`. Returns whether the target kept to one type of core
    /// meanwhile; if not, the values can be off by what the read itself counts.
    #[inline(always)]
    pub fn read(&self, buffer: &mut [u64]) -> Result<bool, ReadFailure> {
        if !self.outer.is_empty() {
            return self.read_copies(buffer);
        }
        self.inner.read(buffer)?;
        buffer[UNCERTAINTY] = 0;
        Ok(true)
    }

    /// Inlined, it would make the read of a single copy save registers that only this needs.
    #[inline(never)]
    fn read_copies(&self, buffer: &mut [u64]) -> Result<bool, ReadFailure> {
        let (sums, scratch) = buffer[..self.words()].split_at_mut(self.inner.words());
        sums.fill(0);
        let mut window = CopyTimes::default();
        for (round, &copy) in self.order.iter().enumerate() {
            self.add_copy(copy, round, sums, scratch, &mut window)?;
        }
        halve_values(sums);
        sums[RUNNING] = sums[RUNNING].saturating_sub(self.surplus);
        let stayed = |[first, last]: &[Times; 2]| {
            (first.running == last.running) | (first.missed() == last.missed())
        };
        Ok(window.0[..self.outer.len().min(CopyTimes::COPIES)]
            .iter()
            .map(stayed)
            .fold(true, |all, stayed| all & stayed))
    }

    /// Reads one copy and adds it up. This is never inlined, so that the same code runs for every copy.
    #[inline(never)]
    fn add_copy(
        &self,
        copy: usize,
        round: usize,
        sums: &mut [u64],
        scratch: &mut [u64],
        window: &mut CopyTimes,
    ) -> Result<(), ReadFailure> {
        let (is_inner, is_last) = role(copy, round, self.outer.len());
        let groups = black_box([&self.outer[copy % self.outer.len()], &self.inner]);
        let sample = groups[is_inner as usize].read(scratch)?;
        add_sample(sums, sample, is_inner, is_last);
        window.note(copy, is_last as usize, sample.times);
        Ok(())
    }

    /// By how much the running time of an earlier [`read`](Self::read) may be too high. The rest of that
    /// read is a [`sample`](KernelGroup::sample) of the inner copy.
    #[inline]
    pub fn uncertainty(buffer: &[u64]) -> u64 {
        buffer[UNCERTAINTY]
    }
}

/// The outer copies, then the inner one, then the outer copies backwards.
fn reading_order(outer_copies: usize) -> Vec<usize> {
    (0..=outer_copies).chain((0..outer_copies).rev()).collect()
}

/// As 0 or 1: whether a round reads the inner copy, and whether it is its copy's last read.
#[inline(always)]
fn role(copy: usize, round: usize, outer_copies: usize) -> (u64, u64) {
    (
        black_box(u64::from(copy == outer_copies)),
        black_box(u64::from(round >= outer_copies)),
    )
}

/// Adds one read to the sums in the formula at the top of this file. The values come out doubled.
#[inline(always)]
fn add_sample(sums: &mut [u64], sample: GroupRead<'_>, is_inner: u64, is_last: u64) {
    for (sum, value) in sums[HEADER_WORDS..].iter_mut().zip(sample.values) {
        *sum = sum.wrapping_add(value << is_inner);
    }
    let Times { enabled, running } = sample.times;
    sums[ENABLED] = sums[ENABLED].wrapping_add(enabled.wrapping_mul(is_inner));
    sums[RUNNING] = sums[RUNNING].wrapping_add(running.wrapping_mul(is_last));
    // This is -1 for an outer copy's first read, 1 for its last, and 0 for the inner copy.
    let weight = (2 * is_last).wrapping_sub(1).wrapping_sub(is_inner);
    sums[UNCERTAINTY] = sums[UNCERTAINTY].wrapping_add(running.wrapping_mul(weight));
}

/// The shift keeps the sign, as instructions minus interrupts can be below zero.
#[inline(always)]
fn halve_values(sums: &mut [u64]) {
    for sum in &mut sums[HEADER_WORDS..] {
        *sum = (sum.cast_signed() >> 1).cast_unsigned();
    }
}

/// Each copy's times at its first read and at its last.
#[derive(Default)]
struct CopyTimes([[Times; 2]; CopyTimes::COPIES + 1]);

impl CopyTimes {
    /// No CPU has more than four types of core.
    const COPIES: usize = 7;

    fn note(&mut self, copy: usize, is_last: usize, times: Times) {
        self.0[copy.min(Self::COPIES)][is_last & 1] = times;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, Debug)]
    struct Read {
        value: i64,
        times: Times,
    }

    /// The words of a reading: the uncertainty, the two times and the value.
    fn plain_formula(inner: Read, outer: &[[Read; 2]]) -> [u64; 4] {
        let (mut uncertainty, mut running, mut both_values) = (0, inner.times.running, 0);
        for [before, after] in outer {
            uncertainty += after.times.running - before.times.running;
            running += after.times.running;
            both_values += before.value + after.value;
        }
        let value = inner.value + both_values.div_euclid(2);
        [
            uncertainty,
            inner.times.enabled,
            running,
            value.cast_unsigned(),
        ]
    }

    fn without_branches(inner: Read, outer: &[[Read; 2]]) -> [u64; 4] {
        let mut answers: Vec<_> = outer.iter().map(|reads| reads.iter()).collect();
        answers.push(std::slice::from_ref(&inner).iter());
        let mut sums = [0; 4];
        for (round, copy) in reading_order(outer.len()).into_iter().enumerate() {
            let Read { value, times } = *answers[copy].next().unwrap();
            let (is_inner, is_last) = role(copy, round, outer.len());
            let values = &[value.cast_unsigned()];
            add_sample(&mut sums, GroupRead { times, values }, is_inner, is_last);
        }
        halve_values(&mut sums);
        sums
    }

    #[test]
    fn the_branch_free_sums_agree_with_the_plain_formula() {
        let mut random = fastrand::Rng::with_seed(11);
        for case in 0..2_000 {
            let size = 1 << random.u32(1..56);
            let mut read = || Read {
                value: random.i64(-size..size),
                times: Times {
                    enabled: random.u64(..size.cast_unsigned()),
                    running: random.u64(..size.cast_unsigned()),
                },
            };
            let inner = read();
            let mut outer: Vec<_> = (0..1 + case % CopyTimes::COPIES)
                .map(|_| [read(), read()])
                .collect();
            outer
                .iter_mut()
                .for_each(|reads| reads.sort_by_key(|it| it.times.running));
            assert_eq!(
                without_branches(inner, &outer),
                plain_formula(inner, &outer),
                "{inner:?} {outer:?}"
            );
        }
    }
}
