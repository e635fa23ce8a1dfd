//! Other counter libraries run on the rig unmodified.

use perf_event::events::Hardware;
use simulator::{Disturbance, Machine, guest};
use support::{Test, trial};

use super::workload::spin;

fn measureme_records_a_span() {
    let counter = measureme::counters::Counter::by_name("instructions-minus-irqs:u").unwrap();
    let directory = guest::unobserved(|| tempfile::tempdir().unwrap());
    let profiler = guest::unobserved(|| {
        measureme::Profiler::with_counter(directory.path().join("run"), counter)
    })
    .unwrap();
    let label = profiler.alloc_string("span");
    let id = measureme::EventId::from_label(label);
    let ((), tally) =
        guest::tally_of(|| drop(profiler.start_recording_interval_event(label, id, 0)));
    assert_eq!((tally.cpuid, tally.rdpmc), (2, 4));
    guest::unobserved(|| drop((profiler, directory)));
}

fn perf_event2_counts_a_group() {
    let mut group = perf_event::Group::new().unwrap();
    let instructions = group
        .add(&perf_event::Builder::new(Hardware::INSTRUCTIONS))
        .unwrap();
    let branches = group
        .add(&perf_event::Builder::new(Hardware::BRANCH_INSTRUCTIONS))
        .unwrap();
    let [short, long] = [spin::<1>, spin::<101>].map(|region: fn()| {
        group.reset().unwrap();
        group.enable().unwrap();
        std::hint::black_box(region)();
        group.disable().unwrap();
        let counts = group.read().unwrap();
        (counts[&instructions], counts[&branches])
    });
    assert_eq!((long.0 - short.0, long.1 - short.1), (200, 100));
}

pub fn tests() -> Vec<Test> {
    let noisy = |machine: Machine| machine.every(100, Disturbance::Interrupt);
    vec![
        trial(
            "measureme_on_intel",
            noisy(Machine::intel_skylake()),
            measureme_records_a_span,
        ),
        trial(
            "measureme_on_amd",
            noisy(Machine::amd_zen2()),
            measureme_records_a_span,
        ),
        trial(
            "perf_event2",
            Machine::intel_skylake(),
            perf_event2_counts_a_group,
        ),
    ]
}
