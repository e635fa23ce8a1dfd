//! More events than registers.

use std::time::Duration;

use pmcount::{Counter, ErrorKind, Event, Missing};
use support::assembly::{spin, spin_instructions};
use support::handle::{Kind, each};
use support::interrupts::long_loops;
use support::{Test, tests};
use support::{assert_refused, assert_within, probe};

use crate::workload::{INSTRUCTIONS, about, assert_counts, known_loop};

pub fn tests() -> Vec<Test> {
    tests![
        the_largest_group_counts_and_the_next_is_refused: Pmu + Assembly,
        multiplexed_counts_are_estimates: Pmu + Assembly,
        a_group_that_fits_is_exact_when_multiplexing_is_allowed: Pmu + Assembly,
        readers_past_the_registers_never_give_a_wrong_number: Pmu + Assembly,
    ]
}

/// No PMU has this many registers.
const TOO_MANY: usize = 40;

/// The kernel accepts a group that needs the watchdog's register, and then never runs it.
fn the_largest_group_counts_and_the_next_is_refused() {
    for kind in Kind::OF_SEVERAL {
        let open = |events| kind.build(Counter::builder(vec![Event::INSTRUCTIONS; events]));
        let too_many = (2..=TOO_MANY)
            .find(|&events| open(events).is_err())
            .expect("a larger group than any PMU has registers for");
        assert_refused(
            open(too_many),
            ErrorKind::TooManyEvents,
            &["`instructions:u`", "group()"],
        );
        let expected = vec![INSTRUCTIONS; too_many - 1];
        assert_counts(&mut open(too_many - 1).unwrap(), known_loop, &expected);
    }
}

fn multiplexed_counts_are_estimates() {
    let builder = Counter::builder([Event::INSTRUCTIONS; TOO_MANY]).optional("task-clock");
    let mut group = builder.multiplex(true).group().unwrap();
    group.enable().unwrap();
    // Long enough for every group to have many turns, however busy the machine is.
    let mut executed = 0;
    for turns in long_loops(Duration::from_millis(500)) {
        spin(turns);
        executed += spin_instructions(turns);
    }
    group.disable().unwrap();

    let counts = each(&group.read().unwrap());
    for count in &counts[..TOO_MANY] {
        assert_eq!(
            (count.value(), count.missing()),
            (None, Some(Missing::Multiplexed)),
            "the events did not take turns"
        );
        assert!(
            0.0 < count.coverage() && count.coverage() < 1.0,
            "{count:?}"
        );
        assert!(count.raw() < count.estimate(), "{count:?}");
        let estimate = count.estimate().unwrap();
        assert!(
            (executed / 2..executed * 2).contains(&estimate),
            "{count:?} for {executed}"
        );
    }
    assert_eq!(counts[TOO_MANY].coverage(), 1.0);
}

fn a_group_that_fits_is_exact_when_multiplexing_is_allowed() {
    let builder = Counter::builder("instructions,cycles").multiplex(true);
    assert_counts(
        &mut Kind::Group.build(builder).unwrap(),
        known_loop,
        &[INSTRUCTIONS],
    );
}

fn readers_past_the_registers_never_give_a_wrong_number() {
    let mut readers = Vec::new();
    let refusal = loop {
        match Counter::builder("instructions").reader() {
            Ok(reader) => readers.push(reader),
            Err(error) => break error,
        }
        assert!(
            readers.len() < TOO_MANY,
            "more readers than any PMU has registers"
        );
    };
    assert_eq!(refusal.kind(), ErrorKind::Busy, "{refusal}");

    // With every register pinned, an ordinary counter cannot run, and must not answer 0. It can
    // run if the registers that ran out were those of another type of core.
    match Counter::builder("instructions").open() {
        Ok(mut counter) => match counter.measure(known_loop).1 {
            count if count.value().is_some() && !probe::core_types().is_empty() => {
                assert_within(count, about(INSTRUCTIONS))
            }
            count => assert_eq!(count.estimate(), None),
        },
        Err(error) => assert_eq!(error.kind(), ErrorKind::Busy, "{error}"),
    }
    for reader in &readers {
        assert_within(reader.measure(known_loop).1, about(INSTRUCTIONS));
    }
}
