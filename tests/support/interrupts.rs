//! Loops that are long enough to be interrupted, and what the interrupts add to their counts.

use std::hint::black_box;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{iter, thread};

use perf_event_open_sys::bindings::PERF_TYPE_RAW;

use crate::assembly::{spin, spin_instructions};
use crate::probe::{self, Probe};
use crate::process;

/// So many interrupts cannot be mistaken for a stray page fault or two.
pub const ENOUGH: i64 = 16;

/// Turns for one loop after another, until the thread has run for `budget`. They grow until a loop takes
/// 20 ms, because silicon is some 100,000 times as fast as the simulated PMU.
pub fn long_loops(budget: Duration) -> impl Iterator<Item = u64> {
    let started = process::cpu_time();
    let mut last = started;
    iter::successors(Some(2500), move |turns| {
        let took = process::cpu_time() - last;
        last += took;
        let growth = if took.as_millis() < 20 { 2 } else { 1 };
        Some(turns * growth)
    })
    .take_while(move |_| process::cpu_time() - started < budget)
}

/// Keeps the thread on its CPU, where another wakes every millisecond. So even a tickless CPU is interrupted.
pub fn with_a_ticker<T>(work: impl FnOnce() -> T) -> T {
    process::pin_to(process::current_cpu());
    let (running, ended) = mpsc::channel::<()>();
    let tick = Duration::from_millis(1);
    let ticker =
        thread::spawn(move || while ended.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {});
    let result = work();
    drop(running);
    ticker.join().unwrap();
    result
}

/// What two instruction counts have beyond the length of long loops, once the first has plenty or a
/// second has passed. `measure` counts the work that it is given in both ways.
pub fn excess(mut measure: impl FnMut(&dyn Fn()) -> [u64; 2]) -> [i64; 2] {
    let mut beyond = |turns| {
        measure(&|| spin(black_box(turns)))
            .map(|count| count as i64 - spin_instructions(turns) as i64)
    };
    // Two inlined copies could differ in length, which would pass for interrupts.
    let beyond: &mut dyn FnMut(u64) -> [i64; 2] = black_box(&mut beyond);
    let least = |a: [i64; 2], b: [i64; 2]| [a[0].min(b[0]), a[1].min(b[1])];
    let bracket = (0..4).map(|_| beyond(1)).reduce(least).unwrap();
    with_a_ticker(|| {
        let mut sums = [0; 2];
        for turns in long_loops(Duration::from_secs(1)) {
            let counts = beyond(turns);
            sums = [0, 1].map(|at| sums[at] + counts[at] - bracket[at]);
            if sums[0] >= 4 * ENOUGH {
                break;
            }
        }
        sums
    })
}

/// Whether a raw code that counts interrupts on some x86 CPU brings a count nearer the truth on this one.
pub fn some_event_counts_them() -> bool {
    const CODES: [u64; 5] = [0x01cb, 0x002c, 0x00cf, 0x00c8, 0x011d];
    if !cfg!(target_arch = "x86_64") {
        return false;
    }
    probe::stay_on_one_core_type();
    CODES.into_iter().any(|code| {
        let opened = [
            probe::instructions(),
            probe::attributes(PERF_TYPE_RAW, code),
        ];
        let [Ok(instructions), Ok(candidate)] = opened.map(Probe::open) else {
            return false;
        };
        let [plain, subtracted] = excess(|work| {
            let before = [candidate.count(), instructions.count()];
            work();
            let counted = instructions.count() - before[1];
            [
                counted,
                counted.saturating_sub(candidate.count() - before[0]),
            ]
        });
        plain >= ENOUGH && subtracted.abs() < plain * 3 / 4
    })
}
