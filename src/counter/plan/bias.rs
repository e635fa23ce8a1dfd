//! Finding the machine's known biases.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::counter::count::Caveat;
use crate::counter::perf::{KernelGroup, PlannedEvent, probe};
use crate::cpu::{Cpu, SPEC_LOCK_MAP_EVENT};
use crate::event::{Encoding, Event};

/// The biases that affect these events, apart from those of a subtracted event.
pub(super) fn of_machine(cpu: &Cpu, members: &[PlannedEvent]) -> Vec<Caveat> {
    let counts = |event| members.iter().any(|it| it.counted.counts_same_as(event));
    if !counts(Encoding::INSTRUCTIONS) && !counts(Encoding::BRANCHES) {
        return Vec::new();
    }
    let findings = [
        (Caveat::SpecLockMap, cpu.is_zen() && spec_lock_map_is_on()),
        (Caveat::AmdGuest, cpu.is_amd() && cpu.is_guest),
        (Caveat::InterruptReturnErratum, cpu.overcounts_iret()),
    ];
    findings
        .into_iter()
        .filter_map(|(caveat, found)| found.then_some(caveat))
        .collect()
}

/// An event counts speculative locks; one atomic instruction moves it if they are on.
fn spec_lock_map_is_on() -> bool {
    let code = SPEC_LOCK_MAP_EVENT;
    let lock = || _ = black_box(&AtomicU32::new(0)).fetch_add(1, Ordering::SeqCst);
    KernelGroup::open_pinned(&[PlannedEvent::plain(Event::raw(code), Encoding::raw(code))])
        .and_then(|group| probe::count(&group, lock))
        .is_ok_and(|counts| counts.is_some_and(|counts| counts[0] > 0))
}
