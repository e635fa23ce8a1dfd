//! Every path counts a known piece of code.

use pmcount::{Counter, ErrorKind, Fence, Reader};
use support::assembly::nops;
use support::handle::Kind;
use support::pages::FreshPages;
use support::{Test, tests};
use support::{assert_refused, assert_within, value};

use crate::workload::{INSTRUCTIONS, TURNS, about, assert_counts, from_registers, known_loop};

pub fn tests() -> Vec<Test> {
    tests![
        every_handle_counts_the_loop: Pmu + Assembly,
        a_group_counts_instructions_and_branches: Pmu + Assembly + Branches,
        hardware_and_software_events_mix: Pmu + Assembly,
        a_reader_takes_off_its_own_cost: Pmu + Assembly,
        readings_nest_and_keep_their_cost: Pmu + Assembly,
        every_fence_counts_the_loop: Pmu + Assembly + X86,
        pause_and_resume_add_up: Pmu + Assembly,
        kernel_mode_is_counted_apart: Pmu + Assembly + KernelMode,
    ]
}

fn every_handle_counts_the_loop() {
    for kind in Kind::ALL {
        assert_counts(&mut kind.open("instructions"), known_loop, &[INSTRUCTIONS]);
    }
}

fn a_group_counts_instructions_and_branches() {
    for kind in Kind::OF_SEVERAL {
        let mut handle = kind.open("branches,instructions");
        assert_counts(&mut handle, known_loop, &[TURNS, INSTRUCTIONS]);
    }
}

fn hardware_and_software_events_mix() {
    for kind in Kind::OF_SEVERAL {
        let mut handle = kind.open("page-faults,cycles,wall-time,instructions");
        let mut pages = FreshPages::new(10);
        let counts = handle.measure(|| {
            pages.touch(10);
            known_loop();
        });
        assert_eq!(value(counts[0]), 10);
        assert!(value(counts[1]) > 0 && value(counts[2]) > 0, "{counts:?}");
        assert_within(counts[3], about(INSTRUCTIONS));
    }
}

fn a_reader_takes_off_its_own_cost() {
    fn check<const N: usize>(reader: &Reader) {
        let least = (0..20)
            .map(|_| value(reader.measure(nops::<N>).1))
            .min()
            .unwrap();
        // Without optimisation, calling the block costs instructions of its own.
        let exact = reader.caveats().is_empty() && !cfg!(debug_assertions);
        let tolerance = if exact { 0 } else { 16 };
        assert!(
            least.abs_diff(N as u64) <= tolerance,
            "{least} for {N}, with {reader:?}"
        );
    }
    let reader = from_registers("instructions").reader().unwrap();
    assert!(value(reader.overhead()) > 0);
    check::<0>(&reader);
    check::<1>(&reader);
    check::<100>(&reader);
}

fn readings_nest_and_keep_their_cost() {
    let reader = from_registers("instructions").reader().unwrap();
    let outer = reader.read();
    known_loop();
    let inner = reader.read();
    known_loop();
    let end = reader.read();
    assert_within(end.since(inner), about(INSTRUCTIONS));
    assert_eq!(
        value(end.since(outer)),
        value(inner.since(outer)) + value(end.since(inner))
    );
    assert_eq!(end.since(inner).raw(), end.since(inner).value());
    assert_eq!(outer.since(end).value(), None);
}

fn every_fence_counts_the_loop() {
    for fence in [
        Fence::Cpuid,
        Fence::Mfence,
        Fence::Lfence,
        Fence::Serialize,
        Fence::None,
    ] {
        match Kind::Reader.build(from_registers("instructions").fence(fence)) {
            Ok(mut handle) => {
                // Without a fence, a whole reorder buffer of instructions can be still in flight.
                let mut tries = (0..3).map(|_| value(handle.measure(known_loop)[0]));
                assert!(
                    tries.any(|counted| counted.abs_diff(INSTRUCTIONS) < 1000),
                    "{fence:?} miscounts the loop"
                );
            }
            refused => {
                assert_eq!(fence, Fence::Serialize, "{:?}", refused.err());
                assert_refused(refused, ErrorKind::Unsupported, &["serialize"]);
            }
        }
    }
}

fn pause_and_resume_add_up() {
    let mut counter = Counter::builder("instructions").open().unwrap();
    for _ in 0..2 {
        counter.enable().unwrap();
        known_loop();
        counter.disable().unwrap();
        known_loop();
    }
    assert_within(
        counter.read().unwrap(),
        2 * INSTRUCTIONS..=3 * INSTRUCTIONS - 1,
    );
    counter.reset().unwrap();
    assert_eq!(value(counter.read().unwrap()), 0);
}

fn kernel_mode_is_counted_apart() {
    let mut handle = Kind::Group.open("instructions:u,instructions:k");
    assert_counts(&mut handle, known_loop, &[INSTRUCTIONS]);
    let counts = handle.measure(known_loop);
    // The ioctls that start and stop the group run partly inside it.
    assert!(value(counts[1]) > 0, "nothing in kernel mode: {counts:?}");
}
