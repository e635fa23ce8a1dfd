//! More events than registers.

use std::time::{Duration, Instant};

use pmcount::{Counter, ErrorKind, Event, Missing};

use crate::support::assembly::{spin, spin_instructions};
use crate::support::handle::{Kind, each};
use crate::support::suite::{Test, tests};
use crate::support::{assert_refused, assert_within, value};
use crate::workload::{INSTRUCTIONS, about, known_loop, quietest};

pub const TESTS: &[Test] = tests![
    the_largest_group_counts_and_the_next_is_refused: Pmu + Assembly,
    multiplexed_counts_are_estimates: Pmu + Assembly,
    a_group_that_fits_is_exact_when_multiplexing_is_allowed: Pmu + Assembly,
    readers_past_the_registers_never_give_a_wrong_number: Pmu + Assembly,
];

/// No PMU has this many registers.
const TOO_MANY: usize = 40;

/// The kernel accepts a group that needs the watchdog's register, and then never runs it.
fn the_largest_group_counts_and_the_next_is_refused() {
    for kind in Kind::OF_SEVERAL {
        let open = |events| kind.build(Counter::builder(vec![Event::INSTRUCTIONS; events]));
        let too_many = (2..=TOO_MANY)
            .find(|&events| open(events).is_err())
            .unwrap();
        assert_refused(
            open(too_many),
            ErrorKind::TooManyEvents,
            &["`instructions:u`", "group()"],
        );
        for count in quietest(&mut open(too_many - 1).unwrap(), known_loop) {
            assert_within(count, about(INSTRUCTIONS));
        }
    }
}

fn multiplexed_counts_are_estimates() {
    let builder = Counter::builder([Event::INSTRUCTIONS; TOO_MANY]).optional("task-clock");
    let mut group = builder.multiplex(true).group().unwrap();
    group.enable().unwrap();
    // Long enough for every group to have many turns, however busy the machine is.
    let (started, mut executed) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_secs(1)
        || value(group.read().unwrap()[TOO_MANY]) < 500_000_000
    {
        spin(200_000);
        executed += spin_instructions(200_000);
    }
    group.disable().unwrap();

    let counts = each(&group.read().unwrap());
    for count in &counts[..TOO_MANY] {
        assert_eq!(
            (count.value(), count.missing()),
            (None, Some(Missing::Multiplexed))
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
    let counts = quietest(&mut Kind::Group.build(builder).unwrap(), known_loop);
    assert_within(counts[0], about(INSTRUCTIONS));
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

    // With every register pinned, an ordinary counter cannot run, and must not answer 0.
    match Counter::builder("instructions").open() {
        Ok(mut counter) => assert_eq!(counter.measure(known_loop).1.estimate(), None),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Busy, "{error}"),
    }
    for reader in &readers {
        assert_within(reader.measure(known_loop).1, about(INSTRUCTIONS));
    }
}
