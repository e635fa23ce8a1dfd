//! Where there is a PMU, `first_of` takes it.

use pmcount::bench::Repeat;
use pmcount::{Counter, ErrorKind, Event, ReadPath};
use simulator::{Machine, guest};
use support::recording::Recording;
use support::{Test, trial};

use super::workload::nops;

const EVENTS: &str = "instructions-minus-irqs:u,instructions:u,instructions-translated:u";

fn a_reader_takes_the_pmu() {
    let reader = Counter::first_of(EVENTS).reader().unwrap();
    assert_eq!(
        (reader.event(), reader.path(), reader.absent().len()),
        (Event::INSTRUCTIONS_MINUS_IRQS, ReadPath::Rdpmc, 0)
    );
    assert_eq!(reader.measure(nops::<100>).1.value(), Some(100));
}

fn repeats_and_profiles_take_the_pmu() {
    let repeat = Repeat::with_builder(Counter::first_of(EVENTS)).runs(1);
    let summary = repeat.run(|| ()).unwrap();
    let recording = Recording::with_builder(Counter::first_of(EVENTS));
    let profile = guest::unobserved(|| recording.finish());
    let names = summary.events().iter().map(|event| event.name());
    let names = names.chain(profile.events().iter().map(|event| event.name()));
    assert!(names.eq(["instructions-minus-irqs:u"; 2]));
}

fn an_unknown_cpu_takes_the_next_and_leaves_nothing_open() {
    let reader = Counter::first_of(EVENTS).reader().unwrap();
    assert_eq!(
        (
            reader.event(),
            reader.absent()[0].kind(),
            guest::live_events()
        ),
        (Event::INSTRUCTIONS, ErrorKind::NoIrqEvent, 1)
    );
}

pub fn tests() -> Vec<Test> {
    let intel = Machine::intel_skylake;
    vec![
        trial("a_reader_takes_the_pmu", intel(), a_reader_takes_the_pmu).release_only(),
        trial(
            "repeats_and_profiles_take_the_pmu",
            intel(),
            repeats_and_profiles_take_the_pmu,
        ),
        trial(
            "an_unknown_cpu_takes_the_next_and_leaves_nothing_open",
            Machine::model("CentaurHauls", 7, 0x3b),
            an_unknown_cpu_takes_the_next_and_leaves_nothing_open,
        ),
    ]
}
