//! Events that open and run, but never count.

use pmcount::{Caveat, Counter, ErrorKind};
use simulator::Disturbance::Interrupt;
use simulator::{Machine, Quantity, guest};
use support::{Test, trial};

use super::refusals::assert_always_refused;
use super::workload::spin;

const SUBTRACTING: &str = "instructions-minus-irqs:u";

fn every_event_is_refused() {
    for events in [
        "branch-misses",
        "cache-misses",
        "ref-cycles",
        "r00c0",
        "instructions:k",
        "page-faults,L1-dcache-loads",
    ] {
        assert_always_refused(events, ErrorKind::NotCounting, None, &["does not move"]);
        let multiplexed = Counter::builder(events).multiplex(true).group();
        assert_eq!(multiplexed.unwrap_err().kind(), ErrorKind::NotCounting);
    }
    let optional = Counter::builder("page-faults").optional("cache-misses");
    assert_eq!(optional.group().unwrap().absent().len(), 1);
}

fn another_event_shows_that_it_is_dead() {
    assert_always_refused(
        "cache-misses",
        ErrorKind::NotCounting,
        None,
        &["`cycles:u`"],
    );
}

fn a_rare_event_may_count_nothing() {
    let mut counter = Counter::builder("r0777").open().unwrap();
    assert_eq!(counter.measure(spin::<50>).1.value(), Some(0));
}

fn one_stuck_event_is_refused() {
    for events in [
        "cpu/branch-instructions/",
        "instructions,cpu/branch-instructions/",
    ] {
        assert_always_refused(
            events,
            ErrorKind::NotCounting,
            None,
            &["branch-instructions"],
        );
    }
}

fn says_dead(caveats: &[Caveat]) -> bool {
    (caveats.iter()).any(|caveat| caveat.to_string().contains("nothing is subtracted"))
}

fn assert_every_handle_says(is_dead: bool) {
    let builder = || Counter::builder(SUBTRACTING);
    assert_eq!(says_dead(builder().reader().unwrap().caveats()), is_dead);
    guest::calm();
    let later = [
        says_dead(builder().group_reader().unwrap().caveats()),
        says_dead(builder().open().unwrap().caveats()),
        says_dead(builder().group().unwrap().caveats()),
    ];
    assert_eq!(later, [is_dead; 3]);
    let plain = Counter::builder("instructions").open().unwrap();
    assert!(!says_dead(plain.caveats()));
}

pub fn tests() -> Vec<Test> {
    let intel = Machine::intel_skylake;
    let dead = |machine: Machine| machine.counts_nothing(true);
    let without_irqs = |machine: Machine, config| machine.raw_event(config, Quantity::Nothing);
    let mut trials = vec![
        trial("pmu::plain", dead(intel()), every_event_is_refused),
        trial(
            "pmu::hybrid",
            dead(Machine::intel_alder_lake()),
            every_event_is_refused,
        ),
        trial(
            "pmu::without_instructions",
            dead(intel()).without_event(0, 1),
            another_event_shows_that_it_is_dead,
        ),
        trial(
            "one_stuck_event",
            intel().file(
                "/sys/bus/event_source/devices/cpu/events/branch-instructions",
                "event=0x77",
            ),
            one_stuck_event_is_refused,
        ),
        trial("rare_event", intel(), a_rare_event_may_count_nothing),
        trial(
            "rare_event_beside_stuck_instructions",
            intel().stuck_instructions(true),
            a_rare_event_may_count_nothing,
        ),
        trial("irq_event::never_interrupted", intel(), || {
            assert_every_handle_says(false)
        }),
    ];
    for (name, machine, is_dead) in [
        ("alive", intel(), false),
        ("listed_by_intel", without_irqs(intel(), 0x01cb), true),
        (
            "listed_by_amd",
            without_irqs(Machine::amd_zen2(), 0x2c),
            true,
        ),
    ] {
        trials.push(trial(
            format!("irq_event::{name}"),
            machine.randomly(700, Interrupt),
            move || assert_every_handle_says(is_dead),
        ));
    }
    trials
}
