//! Hardware events through `Counter` and `Group`.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;

use pmcount::{Counter, Counts, Group, Missing, Target};
use simulator::Disturbance::{Interrupt, LosePmu, MoveRegisters, Overflow};
use simulator::{Machine, guest};
use support::{Test, trial};

use super::workload::{FreshPages, in_forked_child, spin};

/// One function for every region, so that the bracket's own length cancels out.
#[inline(never)]
fn measure(group: &mut Group, region: fn()) -> Counts {
    group.measure(black_box(region)).1
}

fn value(counts: &Counts, at: usize) -> u64 {
    counts[at].value().unwrap_or_else(|| panic!("{counts:?}"))
}

fn subtraction_steadies_a_group() {
    let mut group = Counter::builder("branches,instructions-minus-irqs:u,instructions")
        .group()
        .unwrap();
    let short = measure(&mut group, spin::<1>);
    guest::disturb_randomly(30, &[Interrupt, MoveRegisters, Overflow]);
    for _ in 0..5 {
        let long = measure(&mut group, spin::<501>);
        let extra = |at| value(&long, at) - value(&short, at);
        assert_eq!([extra(0), extra(1)], [500, 1000]);
        assert!(extra(2) > 1010, "plain instructions include the interrupts");
    }
}

fn subtraction_steadies_a_counter() {
    let mut counter = Counter::builder("instructions-minus-irqs:u")
        .open()
        .unwrap();
    let mut count = || counter.measure(spin::<500>).1.value();
    let count: &mut dyn FnMut() -> _ = black_box(&mut count);
    let quiet = count();
    assert!(matches!(quiet, Some(1001..1200)), "{quiet:?}");
    guest::disturb_every(7, &[Interrupt]);
    assert_eq!(count(), quiet);
}

fn pauses_add_up_and_reset_clears() {
    let mut group = Counter::builder("branches,page-faults").group().unwrap();
    for _ in 0..3 {
        let pages = FreshPages::new(10);
        group.enable().unwrap();
        spin::<1000>();
        pages.touch();
        group.disable().unwrap();
        spin::<1000>();
        FreshPages::new(10).touch();
    }
    let counts = group.read().unwrap();
    assert!(
        (3000..3300).contains(&value(&counts, 0)) && (30..35).contains(&value(&counts, 1)),
        "{counts:?}"
    );
    group.reset().unwrap();
    let counts = group.read().unwrap();
    assert_eq!([value(&counts, 0), value(&counts, 1)], [0, 0]);
}

fn multiplexed_counts_are_estimates() {
    let events = "instructions,cycles,branches,branch-misses,cache-misses,page-faults";
    let mut group = Counter::builder(events).multiplex(true).group().unwrap();
    let counts = measure(&mut group, spin::<10_000>);
    for (at, expected) in [(0, 20_000), (2, 10_000)] {
        let count = counts[at];
        assert_eq!(
            (count.value(), count.missing()),
            (None, Some(Missing::Multiplexed))
        );
        assert!(
            count.estimate().unwrap().abs_diff(expected) < expected / 20,
            "{count:?}"
        );
        assert!((0.25..0.42).contains(&count.coverage()), "{count:?}");
    }
    assert!(counts[5].value().is_some(), "software events need no turns");
}

fn a_group_without_the_pmu_is_not_zero() {
    let mut group = Counter::builder("instructions,branches").group().unwrap();
    let half = measure(&mut group, || {
        spin::<200>();
        guest::disturb_now(&[LosePmu]);
        spin::<200>();
    });
    assert_eq!(half[0].missing(), Some(Missing::Multiplexed));
    let none = measure(&mut group, spin::<200>);
    assert_eq!(
        (none[0].estimate(), none[0].missing()),
        (None, Some(Missing::NeverRan))
    );
}

fn children_are_counted_on_request() {
    let family = || {
        assert!(in_forked_child(spin::<3000>).success());
        thread::spawn(spin::<3000>).join().unwrap();
    };
    guest::unobserved(family);
    let branches = |inherit| {
        value(
            &measure(
                &mut Counter::builder("branches")
                    .inherit(inherit)
                    .group()
                    .unwrap(),
                family,
            ),
            0,
        )
    };
    assert!(branches(false) < 3000 && branches(true) > 6000);
}

fn running_threads_count_in_their_process() {
    let (go, wait) = mpsc::channel();
    let worker = thread::spawn(move || wait.recv().map(|()| spin::<5000>()));
    let mut counter = Counter::builder("branches")
        .target(Target::ThisProcess)
        .open()
        .unwrap();
    let ((), count) = counter.measure(|| {
        go.send(()).unwrap();
        worker.join().unwrap().unwrap();
    });
    assert!(matches!(count.value(), Some(5000..10_000)), "{count:?}");
}

fn kernel_mode_is_counted_on_request() {
    let mut group = Counter::builder("instructions:u,instructions:k,instructions:uk")
        .group()
        .unwrap();
    let counts = measure(&mut group, spin::<10>);
    assert!(value(&counts, 1) > 0);
    assert_eq!(value(&counts, 0) + value(&counts, 1), value(&counts, 2));
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    vec![
        trial(
            "subtraction_steadies_a_group",
            intel(),
            subtraction_steadies_a_group,
        ),
        trial(
            "subtraction_steadies_a_counter",
            amd(),
            subtraction_steadies_a_counter,
        )
        .release_only(),
        trial(
            "pauses_add_up_and_reset_clears",
            intel(),
            pauses_add_up_and_reset_clears,
        )
        .release_only(),
        trial(
            "multiplexed_counts_are_estimates",
            amd().general_registers(2).rotation_period(250),
            multiplexed_counts_are_estimates,
        )
        .release_only(),
        trial(
            "a_group_without_the_pmu_is_not_zero",
            intel(),
            a_group_without_the_pmu_is_not_zero,
        ),
        trial(
            "children_are_counted_on_request",
            amd(),
            children_are_counted_on_request,
        ),
        trial(
            "running_threads_count_in_their_process",
            amd(),
            running_threads_count_in_their_process,
        ),
        trial(
            "kernel_mode_is_counted_on_request",
            amd(),
            kernel_mode_is_counted_on_request,
        ),
    ]
}
