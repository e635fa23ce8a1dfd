//! Counts hold while the kernel reschedules, forks and reassigns registers.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use pmcount::{Counter, Missing};
use support::handle::Kind;
use support::process::{self, Child};
use support::{Test, tests};
use support::{assembly, assert_within, probe};

use crate::workload::{
    INSTRUCTIONS, TURNS, about, assert_counts, from_registers, known_loop, open_on_registers,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_count_survives_sleeps: Pmu + Assembly,
        a_count_survives_moves_or_has_no_value: Pmu + Assembly + TwoCpus,
        a_reader_survives_other_events_coming_and_going: Pmu + Assembly,
        threads_count_only_their_own_instructions: Pmu + Assembly,
        inherit_adds_a_threads_instructions: Pmu + Assembly,
        a_forked_child_gets_no_value_and_harms_nothing: Pmu + Assembly,
        events_switched_off_give_no_value_and_then_recover: Pmu + Assembly + Rdpmc,
        members_switched_off_are_never_zero: Pmu + Assembly,
    ]
}

fn a_count_survives_sleeps() {
    for kind in Kind::ALL {
        let work = || {
            known_loop();
            thread::sleep(Duration::from_millis(1));
            known_loop();
        };
        assert_counts(
            &mut open_on_registers(kind, "instructions"),
            work,
            &[2 * INSTRUCTIONS],
        );
    }
}

/// On a hybrid CPU the last core is of another type than the first.
fn a_count_survives_moves_or_has_no_value() {
    let cpus = process::allowed_cpus();
    let (first, last) = (cpus[0], cpus[cpus.len() - 1]);
    let is_hybrid = !probe::core_types().is_empty();
    for kind in Kind::ALL {
        let count = kind.open("instructions").measure(|| {
            process::pin_to(last);
            known_loop();
            process::pin_to(first);
            known_loop();
        })[0];
        if !(is_hybrid && count.missing() == Some(Missing::OtherCoreType)) {
            assert_within(count, 2 * INSTRUCTIONS..=3 * INSTRUCTIONS - 1);
        }
    }
}

/// Adding or removing an event lets the kernel move the others to different registers.
fn a_reader_survives_other_events_coming_and_going() {
    let mut earlier = Some(Kind::Reader.open("instructions"));
    let reader = from_registers("instructions").reader().unwrap();
    let mut later = Counter::builder("instructions").open().unwrap();
    let (_, count) = reader.measure(|| {
        earlier = None;
        known_loop();
        later.enable().unwrap();
        known_loop();
    });
    assert_within(count, 2 * INSTRUCTIONS..=3 * INSTRUCTIONS);
}

fn threads_count_only_their_own_instructions() {
    let all_open = &Barrier::new(Kind::ALL.len());
    thread::scope(|scope| {
        for (kind, loops) in Kind::ALL.into_iter().zip(1..) {
            scope.spawn(move || {
                let opened = kind.build(Counter::builder("instructions"));
                all_open.wait();
                let work = || {
                    thread::yield_now();
                    assembly::spin(loops * TURNS)
                };
                assert_counts(&mut opened.unwrap(), work, &[loops * INSTRUCTIONS]);
            });
        }
    });
}

fn inherit_adds_a_threads_instructions() {
    // Starting a thread takes thousands of instructions, so the thread's share is made larger.
    let work = || thread::spawn(|| assembly::spin(10 * TURNS)).join().unwrap();
    for (inherit, share) in [(false, 0), (true, 10 * INSTRUCTIONS)] {
        let mut counter = Counter::builder("instructions")
            .inherit(inherit)
            .open()
            .unwrap();
        assert_within(counter.measure(work).1, share..=share + 5 * INSTRUCTIONS);
    }
}

/// The child has no mapping of the counter's page, so a careless read would crash it.
fn a_forked_child_gets_no_value_and_harms_nothing() {
    for kind in Kind::ALL {
        let mut handle = Some(open_on_registers(kind, "instructions"));
        let child = Child::fork(|| {
            let mut own = open_on_registers(kind, "instructions");
            let mut inherited = handle.take().unwrap();
            assert_eq!(
                inherited.measure(known_loop)[0].missing(),
                Some(Missing::Forked)
            );
            // The child's own page may be where the parent's was.
            drop(inherited);
            assert_within(own.measure(known_loop)[0], about(INSTRUCTIONS));
        });
        child.run();
        assert_counts(&mut handle.unwrap(), known_loop, &[INSTRUCTIONS]);
    }
}

fn events_switched_off_give_no_value_and_then_recover() {
    for kind in Kind::READERS {
        let mut handle = open_on_registers(kind, "instructions");
        process::disable_own_events();
        let count = handle.measure(known_loop)[0];
        assert!(
            count
                .value()
                .is_none_or(|value| about(INSTRUCTIONS).contains(&value)),
            "{count:?}"
        );
        assert_counts(&mut handle, known_loop, &[INSTRUCTIONS]);
    }
}

fn members_switched_off_are_never_zero() {
    for kind in Kind::OF_SEVERAL {
        let mut handle = kind.open("cycles,instructions");
        process::disable_own_events();
        for _ in 0..3 {
            assert_eq!(handle.values(known_loop)[1], None, "{kind:?}");
        }
    }
}
