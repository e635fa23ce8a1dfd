//! A count stays exact whatever happens, at whichever instruction.

use pmcount::{Count, Counter, Event, Fence, GroupReader, Reader};
use simulator::Disturbance::{self, ContextSwitch, Interrupt, MoveRegisters, Overflow};
use simulator::{Machine, guest};
use support::{Test, trial};

use super::workload::{nops, spin};

const SUBTRACTED: &str = "instructions-minus-irqs:u";
const EACH_KIND: [Disturbance; 4] = [Interrupt, ContextSwitch, MoveRegisters, Overflow];
/// What a thread meets when it is preempted and resumes on another CPU.
const MIGRATION: [Disturbance; 3] = [Interrupt, ContextSwitch, MoveRegisters];

fn reader(event: &str) -> Reader {
    Counter::builder(event).reader().unwrap()
}

fn group_reader(events: &str) -> GroupReader {
    Counter::builder(events).group_reader().unwrap()
}

fn sweep_reader(reader: &Reader, disturbances: &[Disturbance], expected: u64) {
    let region = || reader.measure(spin::<2>).1;
    let check = |boundary, count: Count| {
        assert_eq!(
            count.value(),
            Some(expected),
            "{disturbances:?} at {boundary}: {count:?}"
        );
    };
    assert!(guest::at_every_boundary(disturbances, region, check) > 30);
}

/// The instructions within which `measure` of a short region has made both its reads. It then
/// spends many more on building the counts.
pub fn bracket_length(readers: &GroupReader) -> u64 {
    let is_instructions = |event: &Event| event.to_string().starts_with("instructions");
    let column = readers.events().iter().position(is_instructions).unwrap();
    let length = 2 * readers.overhead()[column].value().unwrap() + 60;
    // A loss well before that point comes too late to be seen.
    guest::disturb_after(length - 20, &[Disturbance::LosePmu, Disturbance::ReturnPmu]);
    let counts = readers.measure(spin::<3>).1;
    assert_eq!(
        counts[column].value(),
        Some(7),
        "the bracket is longer than {length}"
    );
    readers.read();
    length
}

fn sweep_group(readers: &GroupReader, disturbances: &[Disturbance], expected: [u64; 2]) {
    let region = || {
        let counts = readers.measure(spin::<2>).1;
        [counts[0].value(), counts[1].value()]
    };
    let check =
        |boundary, values| assert_eq!(values, expected.map(Some), "{disturbances:?} at {boundary}");
    let limit = bracket_length(readers);
    assert_eq!(
        guest::at_first_boundaries(limit, disturbances, region, check),
        limit
    );
}

fn random_mix_on_a_reader() {
    let reader = reader(SUBTRACTED);
    guest::disturb_randomly(40, &[Interrupt]);
    guest::disturb_randomly(150, &[ContextSwitch, MoveRegisters, Overflow]);
    for round in 0..100 {
        assert_eq!(
            reader.measure(spin::<50>).1.value(),
            Some(101),
            "round {round}"
        );
    }
    assert!(guest::tally().disturbances > 500);
}

fn random_mix_on_a_group() {
    let readers = group_reader("branches,instructions-minus-irqs:u,cycles");
    guest::disturb_randomly(300, &EACH_KIND);
    for round in 0..30 {
        let counts = readers.measure(spin::<50>).1;
        assert_eq!(
            [counts[0].value(), counts[1].value()],
            [Some(50), Some(101)],
            "round {round}"
        );
    }
    assert!(guest::tally().disturbances > 100);
}

/// The retries of inner reads must not show in an outer count of the same reader.
fn nested_reads_hide_their_retries() {
    let reader = reader(SUBTRACTED);
    let region = || {
        let (inner, outer) = reader.measure(|| reader.measure(nops::<3>).1);
        (inner.value(), outer.value())
    };
    let region: &dyn Fn() -> _ = std::hint::black_box(&region);
    let quiet = region();
    assert!(matches!(quiet, (Some(3), Some(20..))), "{quiet:?}");
    guest::at_every_boundary(&MIGRATION, region, |boundary, counts| {
        assert_eq!(counts, quiet, "at {boundary}")
    });
}

/// `read` has routines of its own, apart from those of `measure`.
fn two_reads_hide_their_retries(event: &str, kinds: &[Disturbance]) {
    let reader = reader(event);
    let region = || {
        let start = reader.read();
        spin::<2>();
        reader.read().since(start).value()
    };
    let region: &dyn Fn() -> _ = std::hint::black_box(&region);
    let quiet = region();
    assert!(matches!(quiet, Some(2..)), "{quiet:?}");
    for kind in kinds {
        let check = |boundary, count| assert_eq!(count, quiet, "{event}, {kind:?} at {boundary}");
        assert!(guest::at_every_boundary(&[*kind], region, check) > 30);
    }
}

fn plain_instructions_show_interrupts() {
    let reader = reader("instructions:u");
    let mut seen = [0; 2];
    let region = || reader.measure(nops::<10>).1.value().unwrap();
    guest::at_every_boundary(&[Interrupt], region, |_, count| {
        seen[count as usize - 10] += 1
    });
    assert!(seen[0] > 0 && seen[1] > 10, "{seen:?}");
}

fn narrow_registers_overflow_unnoticed() {
    let (reader, readers) = (reader(SUBTRACTED), group_reader("instructions,branches"));
    for round in 0..10 {
        let counts = readers.measure(spin::<300>).1;
        assert_eq!(
            [counts[0].value(), counts[1].value()],
            [Some(601), Some(300)],
            "round {round}"
        );
    }
    guest::disturb_every(97, &[Interrupt]);
    for round in 0..10 {
        assert_eq!(
            reader.measure(spin::<300>).1.value(),
            Some(601),
            "round {round}"
        );
    }
    sweep_reader(&reader, &[Overflow], 5);
}

pub fn tests() -> Vec<Test> {
    let mut trials = Vec::new();
    for (vendor, machine) in [
        ("intel", Machine::intel_skylake()),
        ("amd", Machine::amd_zen2()),
    ] {
        let mut add = |name: &str, machine: &Machine, body: Box<dyn FnOnce() + Send>| {
            trials.push(trial(format!("{name}::{vendor}"), machine.clone(), body));
        };
        add(
            "reader_at_every_boundary",
            &machine,
            Box::new(|| {
                let reader = reader(SUBTRACTED);
                EACH_KIND
                    .iter()
                    .for_each(|kind| sweep_reader(&reader, &[*kind], 5));
                sweep_reader(&reader, &MIGRATION, 5);
            }),
        );
        add(
            "plain_readers_at_every_boundary",
            &machine,
            Box::new(|| {
                for (event, expected) in [("instructions", 5), ("branches", 2)] {
                    let reader = reader(event);
                    EACH_KIND[1..]
                        .iter()
                        .for_each(|kind| sweep_reader(&reader, &[*kind], expected));
                }
            }),
        );
        for width in [40, 48] {
            add(
                &format!("two_reads_at_every_boundary::{width}"),
                &machine.clone().width(width),
                Box::new(|| {
                    two_reads_hide_their_retries(SUBTRACTED, &EACH_KIND);
                    two_reads_hide_their_retries("instructions", &EACH_KIND[1..]);
                    two_reads_hide_their_retries("branches", &EACH_KIND[1..]);
                }),
            );
        }
        for kind in EACH_KIND {
            add(
                &format!("group_at_every_boundary::{kind:?}"),
                &machine,
                Box::new(move || {
                    sweep_group(
                        &group_reader("branches,instructions-minus-irqs:u"),
                        &[kind],
                        [2, 5],
                    );
                }),
            );
        }
        for seed in 1..=2 {
            let seeded = machine.clone().seed(seed);
            add(
                &format!("random_mix_on_a_reader::{seed}"),
                &seeded,
                Box::new(random_mix_on_a_reader),
            );
            add(
                &format!("random_mix_on_a_group::{seed}"),
                &seeded,
                Box::new(random_mix_on_a_group),
            );
        }
    }
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    for fence in [Fence::Mfence, Fence::Lfence, Fence::Serialize, Fence::None] {
        trials.push(trial(
            format!("fence_at_every_boundary::{fence}"),
            Machine::intel_sapphire_rapids(),
            move || {
                let reader = Counter::builder(SUBTRACTED).fence(fence).reader().unwrap();
                sweep_reader(&reader, &MIGRATION, 5);
            },
        ));
    }
    for width in [12, 32, 40, 64] {
        let machine = amd().width(width).max_period(997);
        trials.push(trial(
            format!("narrow_registers::{width}"),
            machine,
            narrow_registers_overflow_unnoticed,
        ));
    }
    let noisy = intel()
        .randomly(100, Interrupt)
        .randomly(300, MoveRegisters)
        .max_period(999);
    trials.extend([
        trial("plain_group_at_every_boundary", intel(), || {
            sweep_group(
                &group_reader("instructions,branches"),
                &[MoveRegisters],
                [5, 2],
            );
        }),
        trial("opening_amid_disturbances", noisy, || {
            let reader = reader(SUBTRACTED);
            assert_eq!(reader.measure(nops::<20>).1.value(), Some(20));
        }),
        trial(
            "nested_reads_hide_their_retries",
            amd(),
            nested_reads_hide_their_retries,
        ),
        trial(
            "plain_instructions_show_interrupts",
            intel(),
            plain_instructions_show_interrupts,
        ),
    ]);
    trials.into_iter().map(Test::release_only).collect()
}
