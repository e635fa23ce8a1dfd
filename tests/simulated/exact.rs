//! `measure` gives exactly the instructions of its closure.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use pmcount::{Counter, ErrorKind, Fence};
use simulator::{Machine, guest};
use support::at_each_stack_alignment;
use support::{Test, trial};

use super::workload::{FreshPages, nops, spin};

fn reader_is_exact(event: &str, fence: Fence) {
    let reader = Counter::builder(event).fence(fence).reader().unwrap();
    let counts = [
        reader.measure(nops::<0>).1,
        reader.measure(|| ()).1,
        reader.measure(nops::<1>).1,
        reader.measure(nops::<101>).1,
        reader.measure(spin::<500>).1,
    ];
    assert_eq!(
        counts.map(|it| it.value()),
        [0, 0, 1, 101, 1001].map(Some),
        "{event}"
    );
}

fn group_reader_is_exact(instructions: &str, fence: Fence) {
    let events = ["cycles", "branches", instructions, "cache-misses"];
    let readers = Counter::builder(&events[..])
        .fence(fence)
        .group_reader()
        .unwrap();
    let counts = [
        readers.measure(nops::<0>).1,
        readers.measure(nops::<1>).1,
        readers.measure(spin::<50>).1,
    ];
    let values = counts
        .each_ref()
        .map(|it| (it[2].value().unwrap(), it[1].value().unwrap()));
    assert_eq!(values, [(0, 0), (1, 0), (101, 50)], "{instructions}");
    assert!(
        counts[0][0].value().unwrap() > 0,
        "cycles keep their overhead"
    );
}

/// How often one read runs `cpuid`, `mfence`, `lfence` and `serialize`.
fn fences_in_a_read(fence: Fence) -> [u64; 4] {
    let reader = Counter::builder("instructions")
        .fence(fence)
        .reader()
        .unwrap();
    let (_, ran) = guest::tally_of(|| reader.read());
    assert_eq!(ran.rdpmc, 1);
    [ran.cpuid, ran.mfence, ran.lfence, ran.serialize]
}

fn mixed_events_keep_the_hardware_bracket_exact() {
    let events = "wall-time,page-faults,instructions-minus-irqs:u,task-clock,branches";
    let readers = Counter::builder(events).group_reader().unwrap();
    let counts = readers.measure(spin::<50>).1;
    assert_eq!(
        [counts[2].value(), counts[4].value()],
        [Some(101), Some(50)]
    );
    assert!(
        counts[0].value().unwrap() > 0 && counts[3].value().unwrap() > 0,
        "{counts:?}"
    );
    let faults = [1, 100].map(|pages| {
        let pages = FreshPages::new(pages);
        readers.measure(|| pages.touch()).1[1].value()
    });
    assert_eq!(faults[1], Some(100));
}

fn the_stacks_alignment_does_not_matter() {
    let reader = Counter::builder("instructions").reader().unwrap();
    let readers = ["instructions,branches", "instructions,page-faults"]
        .map(|events| Counter::builder(events).group_reader().unwrap());
    at_each_stack_alignment(|| {
        assert_eq!(reader.measure(nops::<7>).1.value(), Some(7));
        for readers in &readers {
            assert_eq!(readers.measure(nops::<7>).1[0].value(), Some(7));
        }
    });
}

fn reads_nest_freely() {
    let reader = Counter::builder("branches").reader().unwrap();
    let first = reader.read();
    let second = reader.read();
    spin::<50>();
    let third = reader.read();
    let [early, late, whole] = [second.since(first), third.since(second), third.since(first)]
        .map(|it| it.value().unwrap());
    assert_eq!((late, whole), (early + 50, early + late));
    assert_eq!(first.since(third).value(), None, "the order is reversed");
    let other = Counter::builder("branches").reader().unwrap();
    assert_eq!(
        other.read().since(first).value(),
        None,
        "the readers differ"
    );
}

fn a_reader_survives_a_panic() {
    let reader = Counter::builder("instructions").reader().unwrap();
    let panics = || reader.measure(|| resume_unwind(Box::new(())));
    assert!(guest::unobserved(|| catch_unwind(AssertUnwindSafe(panics))).is_err());
    assert_eq!(reader.measure(nops::<7>).1.value(), Some(7));
}

fn each_thread_counts_its_own() {
    let count = || {
        let reader = Counter::builder("instructions").reader().unwrap();
        for _ in 0..5 {
            assert_eq!(reader.measure(spin::<200>).1.value(), Some(401));
        }
    };
    thread::scope(|scope| {
        scope.spawn(count);
        scope.spawn(count);
    });
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    let recent = Machine::intel_sapphire_rapids;
    let mut exact = vec![
        trial("on_amd", amd(), || {
            for event in [
                "instructions",
                "instructions-minus-irqs:u",
                "instructions-minus-r0420:u",
            ] {
                reader_is_exact(event, Fence::Auto);
                group_reader_is_exact(event, Fence::Auto);
            }
        }),
        trial("branches", intel(), || {
            let reader = Counter::builder("branches").reader().unwrap();
            assert_eq!(reader.measure(nops::<9>).1.value(), Some(0));
            assert_eq!(reader.measure(spin::<70>).1.value(), Some(70));
        }),
        trial(
            "mixed_events",
            intel(),
            mixed_events_keep_the_hardware_bracket_exact,
        ),
        trial(
            "any_stack::rdpmc",
            intel(),
            the_stacks_alignment_does_not_matter,
        ),
        trial(
            "any_stack::syscall",
            intel().user_reads(false),
            the_stacks_alignment_does_not_matter,
        ),
        trial(
            "any_stack::hybrid",
            Machine::intel_alder_lake(),
            the_stacks_alignment_does_not_matter,
        ),
        trial("reads_nest_freely", intel(), reads_nest_freely),
        trial(
            "a_reader_survives_a_panic",
            amd(),
            a_reader_survives_a_panic,
        ),
        trial(
            "each_thread_counts_its_own",
            amd(),
            each_thread_counts_its_own,
        ),
    ];
    let mut fences = vec![trial("an_absent_fence_is_refused", intel(), || {
        let error = Counter::builder("instructions")
            .fence(Fence::Serialize)
            .reader()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("serialize"), "{error}");
    })];
    let (cpuid, mfence, serialize) = ([1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]);
    for (fence, expected) in [
        (Fence::Cpuid, cpuid),
        (Fence::Mfence, mfence),
        (Fence::Lfence, [0, 0, 1, 0]),
        (Fence::Serialize, serialize),
        (Fence::None, [0; 4]),
    ] {
        exact.push(trial(format!("with_fence::{fence}"), recent(), move || {
            assert_eq!(fences_in_a_read(fence), expected);
            for event in ["instructions", "instructions-minus-irqs:u"] {
                reader_is_exact(event, fence);
                group_reader_is_exact(event, fence);
            }
        }));
    }
    for (name, machine, expected) in [
        ("bare_metal", intel(), cpuid),
        ("guest", intel().guest(true), mfence),
        ("guest_with_serialize", recent().guest(true), serialize),
    ] {
        fences.push(trial(
            format!("automatic_fence::{name}"),
            machine,
            move || {
                assert_eq!(fences_in_a_read(Fence::Auto), expected);
            },
        ));
    }
    exact
        .into_iter()
        .map(Test::release_only)
        .chain(fences)
        .collect()
}
