//! Counts hold through interrupts, and subtraction takes them off.

use std::fs;
use std::time::Duration;

use pmcount::{Caveat, Counter, ErrorKind};
use support::assembly::{spin, spin_instructions};
use support::handle::Kind;
use support::interrupts::{ENOUGH, excess, long_loops, with_a_ticker};
use support::{Test, tests};
use support::{assert_refused, assert_within, value};

use crate::workload::{
    INSTRUCTIONS, about, assert_counts, from_registers, known_loop, open_on_registers,
};

pub fn tests() -> Vec<Test> {
    tests![
        counts_survive_interrupts: Pmu + Assembly,
        subtraction_takes_interrupts_off: Pmu + Assembly + InterruptEvent,
        subtraction_is_refused_if_no_event_counts_interrupts: Pmu + Assembly + NoInterruptEvent,
        r0420_counts_the_loop_or_is_refused: Pmu + Assembly,
    ]
}

const MINUS_IRQS: &str = "instructions-minus-irqs:u";

/// Only an interrupt can take the CPU from a loop that makes no system call.
fn preemptions() -> i64 {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let mut lines = status.lines();
    let count = lines.find_map(|line| line.strip_prefix("nonvoluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

fn counts_survive_interrupts() {
    for kind in Kind::ALL {
        let mut handle = open_on_registers(kind, "instructions");
        let mut met = 0;
        let is_enough = |turns| {
            let before = preemptions();
            let count = handle.measure(|| spin(turns))[0];
            met += preemptions() - before;
            assert_within(count, about(spin_instructions(turns)));
            met >= ENOUGH
        };
        let was_enough = with_a_ticker(|| long_loops(Duration::from_secs(1)).any(is_enough));
        assert!(was_enough, "{kind:?} met only {met} interrupts");
    }
}

/// A plain reader inside the same region shows how much there was to take off.
fn subtraction_takes_interrupts_off() {
    let plain = from_registers("instructions").reader().unwrap();
    assert!(!plain.caveats().contains(&Caveat::UnlistedIrqEvent));
    let adds_more_than_one = [Caveat::AmdGuest, Caveat::InterruptReturnErratum]
        .iter()
        .any(|caveat| plain.caveats().contains(caveat));
    for kind in Kind::ALL {
        let mut handle = open_on_registers(kind, MINUS_IRQS);
        let quarters = if adds_more_than_one { 3 } else { 1 };
        let is_taken_off = |[added, left]: [i64; 2]| left.abs() <= added * quarters / 4;
        let mut attempt = || {
            excess(|work| {
                let mut inner = None;
                let outer = handle.measure(|| inner = Some(plain.measure(work).1));
                [inner.unwrap(), outer[0]].map(value)
            })
        };
        // Now and then the inner reader repeats a read, and only the outer one counts that.
        let good = (0..3).map(|_| attempt()).find(|it| is_taken_off(*it));
        let [added, left] = good.unwrap_or_else(attempt);
        assert!(added >= ENOUGH, "{kind:?} met only {added} interrupts");
        assert!(
            is_taken_off([added, left]),
            "{kind:?} left {left} of the {added} instructions that interrupts added"
        );
    }
}

fn subtraction_is_refused_if_no_event_counts_interrupts() {
    for kind in Kind::ALL {
        let opened = kind.build(Counter::builder(MINUS_IRQS));
        assert!(
            opened.is_err(),
            "{kind:?} offers to subtract, but no event was seen to count interrupts"
        );
        let words = [MINUS_IRQS, "`instructions:u`"];
        assert_refused(opened, ErrorKind::NoIrqEvent, &words);
    }
}

fn r0420_counts_the_loop_or_is_refused() {
    let event = "instructions-minus-r0420:u";
    for kind in Kind::ALL {
        match kind.build(Counter::builder(event)) {
            Ok(mut handle) => assert_counts(&mut handle, known_loop, &[INSTRUCTIONS]),
            refused => {
                assert_refused(refused, ErrorKind::NoIrqEvent, &[event, "`instructions:u`"]);
            }
        }
    }
}
