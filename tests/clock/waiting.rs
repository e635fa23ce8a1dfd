//! Sleeps, timeouts and timers.

use support::Test;

use crate::rig::{Rig, Source, on_each_source};

/// How long `timed.c` waits.
const WAIT: i64 = 20_000_000;
/// Far more than the work around a wait counts, and far less than spinning through it would.
const SLACK: i64 = 50_000;

pub fn tests() -> Vec<Test> {
    on_each_source![
        each_way_to_wait_sleeps_and_then_advances_the_clock,
        a_sleep_that_signals_interrupt_still_ends_at_its_deadline,
        a_sleeping_thread_adds_nothing_to_a_busy_one,
    ]
}

fn each_way_to_wait_sleeps_and_then_advances_the_clock(source: Source) {
    let rig = Rig::with_timed("");
    for options in ["", "--per-thread"] {
        let readings = rig.readings(source, options, "waits");
        let ways = readings.as_chunks().0;
        assert_eq!(ways.len(), 17);
        for (way, &[monotonic, real, busy]) in ways.iter().enumerate() {
            let context = format!("way {way} {options}: {monotonic} {real} {busy}");
            assert!(real >= WAIT - SLACK && busy < SLACK, "{context}");
            let expected = match way {
                ..15 => WAIT..WAIT + SLACK,
                15 => WAIT..real + SLACK,
                // The calendar went on between the program's read and its wait.
                _ => 1..real + SLACK,
            };
            assert!(expected.contains(&monotonic), "{context}");
        }
    }
}

fn a_sleep_that_signals_interrupt_still_ends_at_its_deadline(source: Source) {
    let rig = Rig::with_timed("");
    for has_handler in [0, 1] {
        let readings = rig.readings(source, "", &format!("interrupted {has_handler}"));
        assert!(
            readings.len() == 2 && readings.iter().all(|it| *it >= WAIT),
            "{readings:?}"
        );
    }
}

fn a_sleeping_thread_adds_nothing_to_a_busy_one(source: Source) {
    let [monotonic, counted] = Rig::with_timed("").readings(source, "", "beside-sleeper")[..]
    else {
        panic!("there must be two readings");
    };
    assert!(monotonic <= counted, "{monotonic} {counted}");
}
