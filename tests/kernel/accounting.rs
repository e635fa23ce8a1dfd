//! Pause, resume, reset and `measure` keep the books straight.

use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::Duration;

use pmcount::{Counter, Group, Missing};
use support::handle::{Kind, each};
use support::pages::{FreshPages, take_faults};
use support::{Test, tests};
use support::{assert_within, process, value};

pub fn tests() -> Vec<Test> {
    tests![
        a_counter_opens_disabled_and_its_periods_add_up,
        a_group_stands_still_while_paused,
        reset_clears_counts_and_times,
        reset_leaves_a_running_counter_running,
        reset_forgets_threads_that_have_exited,
        measure_resets_nothing_and_restores_the_state,
        a_panic_in_measure_restores_the_state,
        every_handle_works_after_a_panic,
        random_sequences_agree_with_a_model,
        a_counter_switched_off_behind_its_back_is_not_zero,
        no_handle_counts_zero_after_it_was_switched_off,
        a_group_whose_members_were_switched_off_does_not_read_zero,
        the_clock_runs_on_when_the_counters_are_switched_off,
        a_true_zero_stays_a_value,
        pure_work_stays_in_the_region,
    ]
}

fn faults_and_clocks() -> Group {
    Counter::builder("page-faults,task-clock,wall-time")
        .group()
        .unwrap()
}

/// Unwinds without printing.
fn unwind() {
    panic::resume_unwind(Box::new(()));
}

fn a_counter_opens_disabled_and_its_periods_add_up() {
    let mut counter = Counter::builder("page-faults").open().unwrap();
    let mut pages = FreshPages::new(400);
    for period in 0..3 {
        pages.touch(100);
        assert_eq!(value(counter.read().unwrap()), period * 10);
        counter.enable().unwrap();
        pages.touch(10);
        counter.disable().unwrap();
    }
    assert_eq!(value(counter.read().unwrap()), 30);
}

fn a_group_stands_still_while_paused() {
    let mut group = faults_and_clocks();
    let mut pages = FreshPages::new(400);
    let mut before = group.read().unwrap();
    assert!(each(&before).into_iter().all(|count| value(count) == 0));
    for _ in 0..3 {
        pages.touch(100);
        assert_eq!(group.read().unwrap(), before);
        group.enable().unwrap();
        pages.touch(10);
        group.disable().unwrap();
        let after = group.read().unwrap();
        assert_eq!(value(after[0]), value(before[0]) + 10);
        assert!((1..3).all(|at| value(after[at]) > value(before[at])));
        assert!(after.time_enabled() > before.time_enabled());
        assert_eq!(
            (after.time_running(), after[0].coverage()),
            (after.time_enabled(), 1.0)
        );
        before = after;
    }
}

fn reset_clears_counts_and_times() {
    let mut group = faults_and_clocks();
    group.enable().unwrap();
    take_faults(10);
    group.disable().unwrap();
    group.reset().unwrap();
    for (event, count) in group.read().unwrap().iter() {
        assert_eq!(value(count), 0);
        assert_eq!(
            [count.time_enabled(), count.time_running()],
            [(event != pmcount::Event::WALL_TIME).then_some(Duration::ZERO); 2]
        );
    }
}

fn reset_leaves_a_running_counter_running() {
    let mut counter = Counter::builder("page-faults").open().unwrap();
    let mut pages = FreshPages::new(107);
    counter.enable().unwrap();
    pages.touch(100);
    counter.reset().unwrap();
    pages.touch(7);
    assert_eq!(value(counter.read().unwrap()), 7);
}

/// The kernel's own reset keeps what they counted.
fn reset_forgets_threads_that_have_exited() {
    let mut counter = Counter::builder("page-faults")
        .inherit(true)
        .open()
        .unwrap();
    counter.enable().unwrap();
    thread::spawn(|| take_faults(1000)).join().unwrap();
    counter.disable().unwrap();
    assert_within(counter.read().unwrap(), 1000..=1100);
    counter.reset().unwrap();
    assert_eq!(value(counter.read().unwrap()), 0);
}

fn measure_resets_nothing_and_restores_the_state() {
    let mut counter = Counter::builder("page-faults").open().unwrap();
    let mut pages = FreshPages::new(1111);
    assert_eq!(value(counter.measure(|| pages.touch(1)).1), 1);
    pages.touch(1000);
    counter.enable().unwrap();
    assert_eq!(value(counter.measure(|| pages.touch(10)).1), 10);
    pages.touch(100);
    assert_eq!(value(counter.read().unwrap()), 111);
}

fn a_panic_in_measure_restores_the_state() {
    for enabled in [false, true] {
        let mut counter = Counter::builder("page-faults").open().unwrap();
        let mut group = faults_and_clocks();
        if enabled {
            counter.enable().unwrap();
            group.enable().unwrap();
        }
        let nested = || counter.measure(|| group.measure(unwind));
        assert!(panic::catch_unwind(AssertUnwindSafe(nested)).is_err());
        assert_eq!([counter.is_enabled(), group.is_enabled()], [enabled; 2]);

        let mut pages = FreshPages::new(50);
        group.reset().unwrap();
        counter.reset().unwrap();
        pages.touch(50);
        let counts = [counter.read().unwrap(), group.read().unwrap()[0]];
        assert_eq!(counts.map(value), [if enabled { 50 } else { 0 }; 2]);
    }
}

fn every_handle_works_after_a_panic() {
    for kind in Kind::ALL {
        let mut handle = kind.open("page-faults");
        let mut pages = FreshPages::new(30);
        let failing = || {
            pages.touch(20);
            unwind();
        };
        assert!(panic::catch_unwind(AssertUnwindSafe(|| handle.measure(failing))).is_err());
        assert_eq!(handle.values(|| pages.touch(10)), [Some(10)], "{kind:?}");
    }
}

fn random_sequences_agree_with_a_model() {
    for (seed, inherit) in [(1, false), (2, true)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut counter = Counter::builder("page-faults")
            .inherit(inherit)
            .open()
            .unwrap();
        let mut pages = FreshPages::new(6000);
        let (mut enabled, mut total) = (false, 0);
        for step in 0..2000 {
            let faults = random.u64(0..=3);
            match random.u8(0..8) {
                0 => enabled = counter.enable().map(|()| true).unwrap(),
                1 => enabled = counter.disable().map(|()| false).unwrap(),
                2 => total = counter.reset().map(|()| 0).unwrap(),
                3 => assert_eq!(value(counter.read().unwrap()), total, "step {step}"),
                4 | 5 => {
                    let (_, count) = counter.measure(|| pages.touch(faults));
                    assert_eq!(value(count), faults, "step {step}");
                    total += faults;
                }
                _ => {
                    pages.touch(faults);
                    total += if enabled { faults } else { 0 };
                }
            }
        }
    }
}

fn a_counter_switched_off_behind_its_back_is_not_zero() {
    let mut counter = Counter::builder("page-faults").open().unwrap();
    counter.enable().unwrap();
    process::disable_own_events();
    let (_, count) = counter.measure(|| take_faults(10));
    assert_eq!(count.missing(), Some(Missing::SwitchedOff));
    counter.reset().unwrap();
    take_faults(10);
    assert_eq!(
        counter.read().unwrap().missing(),
        Some(Missing::SwitchedOff)
    );
}

fn no_handle_counts_zero_after_it_was_switched_off() {
    for kind in Kind::ALL {
        let several = Kind::OF_SEVERAL.contains(&kind);
        let mut handle = kind.open(if several {
            "task-clock,page-faults"
        } else {
            "page-faults"
        });
        let mut pages = FreshPages::new(30);
        assert_eq!(handle.values(|| pages.touch(10)).pop(), Some(Some(10)));
        process::disable_own_events();
        for _ in 0..2 {
            let faults = handle.measure(|| pages.touch(10)).pop().unwrap();
            // A counter's `measure` switches its only event on again.
            match kind {
                Kind::Counter => assert_eq!(faults.value(), Some(10)),
                _ => assert_eq!(faults.missing(), Some(Missing::SwitchedOff), "{kind:?}"),
            }
        }
    }
}

fn a_group_whose_members_were_switched_off_does_not_read_zero() {
    let mut group = Counter::builder("task-clock,page-faults").group().unwrap();
    process::disable_own_events();
    group.enable().unwrap();
    take_faults(10);
    let faults = group.read().unwrap()[1];
    assert_eq!(faults.missing(), Some(Missing::SwitchedOff));
}

fn the_clock_runs_on_when_the_counters_are_switched_off() {
    let events = "task-clock,page-faults,wall-time";
    let mut group = Counter::builder(events).group().unwrap();
    process::disable_own_events();
    let (_, counts) = group.measure(|| take_faults(10));
    assert_eq!(counts[1].missing(), Some(Missing::SwitchedOff));
    assert!(counts[2].value() > Some(0), "{counts}");
}

fn a_true_zero_stays_a_value() {
    for kind in Kind::OF_SEVERAL {
        for events in ["task-clock,major-faults", "page-faults,major-faults"] {
            let mut handle = kind.open(events);
            for round in 0..20_000 {
                let sleep = || thread::sleep(Duration::from_micros(1));
                let counts = handle.measure(|| (round % 1_000 == 0).then(sleep).unwrap_or(()));
                assert!(counts[1].value().is_some(), "{kind:?}: {}", counts[1]);
            }
        }
    }
}

fn pure_work_stays_in_the_region() {
    let rounds = std::hint::black_box(5_000_000_u64);
    let mix = |state: u64, round| (state ^ state >> 7).wrapping_mul(31).wrapping_add(round);
    let mut counter = Counter::builder("task-clock").open().unwrap();
    let (_, count) = counter.measure(|| (0..rounds).fold(1, mix));
    // No CPU does ten dependent rounds in a nanosecond, so less means that the work was dropped.
    assert!(value(count) > rounds / 10, "{count}");
}
