//! What each clock counts.

use std::time::SystemTime;

use support::{Test, tests};

use crate::rig::{BRANCHES, Rig, Source, TRANSLATED, on_each_source};

pub fn tests() -> Vec<Test> {
    let mut tests = on_each_source![
        every_counting_clock_shows_the_work_exactly,
        the_calendar_stays_real,
        the_monotonic_clock_sums_threads_and_children,
        per_thread_it_leaves_the_others_out,
        a_new_program_takes_over_the_time,
        no_reading_is_less_than_an_earlier_one,
    ];
    tests.extend(tests![
        static_programs_and_other_events_count_too: Translator + Simulator + Compiler,
        so_do_allocations_and_modelled_cycles: Translator + Simulator + Compiler,
        a_read_does_not_stop_a_translated_thread: Translator + Simulator + Compiler,
        a_signal_in_a_read_changes_no_register: Translator + Simulator + Compiler,
    ]);
    tests
}

fn every_counting_clock_shows_the_work_exactly(source: Source) {
    let rig = Rig::with_timed("");
    for options in ["", "--per-thread"] {
        let readings = rig.readings(source, options, &format!("clocks {}", source.work));
        assert_eq!(readings, [source.count; 8], "{options}");
    }
}

fn static_programs_and_other_events_count_too() {
    for (linking, source, options) in [
        ("-static", TRANSLATED, ""),
        ("-static-pie", BRANCHES, ""),
        ("-no-pie", TRANSLATED, "--per-thread"),
    ] {
        let readings = Rig::with_timed(linking).readings(source, options, "clocks 1000000");
        assert_eq!(readings, [source.count; 8], "{linking}");
    }
}

fn so_do_allocations_and_modelled_cycles() {
    let rig = Rig::with_timed("");
    let readings = |event| {
        rig.readings(
            Source {
                event,
                ..TRANSLATED
            },
            "",
            "clocks 1000000",
        )
    };
    assert_eq!(readings("allocations-translated:u"), [0; 8]);
    // A turn of the loop takes a cycle, and the reads may be mispredicted.
    let cycles = readings("cycles-modelled:u");
    assert!(
        cycles.iter().all(|it| it.abs_diff(1_000_000) < 1000),
        "{cycles:?}"
    );
}

fn the_calendar_stays_real(source: Source) {
    let rig = Rig::with_timed("");
    let now = || {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap()
            .as_secs()
            .cast_signed()
    };
    let (before, readings, after) = (now(), rig.readings(source, "", "calendar"), now());
    assert!((before..=after).contains(&readings[0]), "{readings:?}");
}

/// How many times the work is in each reading of `timed family`.
fn family(source: Source, options: &str) -> Vec<i64> {
    let readings =
        Rig::with_timed("").readings(source, options, &format!("family {}", source.work));
    let is_near = |reading: &i64| reading % source.count < source.count / 10;
    assert!(readings.iter().all(is_near), "{readings:?}");
    readings.iter().map(|it| it / source.count).collect()
}

fn the_monotonic_clock_sums_threads_and_children(source: Source) {
    assert_eq!(family(source, ""), [1, 1, 0, 1, 0, 0]);
}

fn per_thread_it_leaves_the_others_out(source: Source) {
    assert_eq!(family(source, "--per-thread"), [0, 1, 0, 0, 0, 0]);
}

fn a_new_program_takes_over_the_time(source: Source) {
    let rig = Rig::with_timed("");
    for options in ["", "--per-thread"] {
        let readings = rig.readings(source, options, &format!("execute {}", source.work));
        assert!((1..source.count / 2).contains(&readings[0]), "{readings:?}");
    }
}

fn no_reading_is_less_than_an_earlier_one(source: Source) {
    // Only the translator's reads take no stop.
    let reads = if source.event == TRANSLATED.event {
        50_000
    } else {
        100
    };
    Rig::with_timed("").readings(source, "", &format!("order {reads}"));
}

fn a_read_does_not_stop_a_translated_thread() {
    let rig = Rig::with_timed("");
    for options in ["", "--per-thread"] {
        // A few stops are for the copies of the loop's last branches.
        let stops = rig.readings(TRANSLATED, options, "stops 1000");
        assert!(stops[0] < 20, "{stops:?}");
    }
}

fn a_signal_in_a_read_changes_no_register() {
    Rig::with_timed("").readings(TRANSLATED, "", "registers 500");
}
