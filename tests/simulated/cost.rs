//! What reading and opening cost, in instructions.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use pmcount::{Counter, Fence, GroupReader, Reader};
use simulator::{Disturbance, Machine, guest};
use support::{Test, trial};

use super::workload::nops;

const FOUR_EVENTS: &str = "instructions,cycles,branches,cache-misses";

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

pub fn allocations() -> u64 {
    ALLOCATIONS.get()
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[inline(never)]
fn distance(reader: &Reader) -> u64 {
    let start = reader.read();
    reader.read().since(start).value().unwrap()
}

#[inline(never)]
fn group_distance(readers: &GroupReader) -> u64 {
    let start = readers.read();
    readers.read().since(start)[0].value().unwrap()
}

/// What a call of `bracket` costs the code around it, once it has run before.
fn whole_cost(mut bracket: impl FnMut() -> u64) -> u64 {
    let mut nothing = || 0;
    let cost = |work: &mut dyn FnMut() -> u64| {
        let mut once = || guest::stepped(|| guest::tally_of(black_box(&mut *work)));
        once();
        once().1.instructions
    };
    cost(&mut bracket) - cost(&mut nothing)
}

fn brackets_are_cheap() {
    let with_cpuid = |events| Counter::builder(events).fence(Fence::Cpuid);
    let reader = with_cpuid("instructions-minus-irqs:u").reader().unwrap();
    assert_at_most(85, whole_cost(|| distance(&reader)));
    assert_at_most(105, whole_cost(|| reader.measure(|| ()).1.value().unwrap()));
    drop(reader);
    let readers = with_cpuid(FOUR_EVENTS).group_reader().unwrap();
    assert_at_most(225, whole_cost(|| group_distance(&readers)));
    drop(readers);
    let mut group = Counter::builder("instructions").group().unwrap();
    let allocations = ALLOCATIONS.get();
    assert_at_most(
        600,
        whole_cost(|| group.measure(|| ()).1[0].value().unwrap()),
    );
    assert_eq!(ALLOCATIONS.get(), allocations);
}

fn assert_at_most(limit: u64, instructions: u64) {
    assert!(
        (1..=limit).contains(&instructions),
        "{instructions} instructions, limit {limit}"
    );
}

fn the_rdpmc_path_is_pure() {
    let reader = Counter::builder("instructions-minus-irqs:u")
        .reader()
        .unwrap();
    let readers = Counter::builder(FOUR_EVENTS).group_reader().unwrap();
    guest::disturb_randomly(400, &[Disturbance::Interrupt, Disturbance::MoveRegisters]);
    let allocations = ALLOCATIONS.get();
    let ((), ran) = guest::tally_of(|| {
        for _ in 0..3 {
            black_box((reader.measure(nops::<1>), readers.measure(nops::<1>)));
            black_box((distance(&reader), group_distance(&readers)));
        }
    });
    assert_eq!(
        (ran.syscalls, ran.locked, ALLOCATIONS.get() - allocations),
        (0, 0, 0)
    );
    assert!(
        ran.rdpmc >= 3 * 4 * (2 + 4) && ran.disturbances > 0,
        "{ran:?}"
    );
}

fn opening_is_short() {
    for event in ["instructions", "instructions-minus-irqs:u"] {
        let (_reader, ran) = guest::tally_of(|| Counter::builder(event).reader().unwrap());
        assert_at_most(99_999, ran.instructions);
    }
    let (_readers, ran) = guest::tally_of(|| Counter::builder(FOUR_EVENTS).group_reader().unwrap());
    assert_at_most(99_999, ran.instructions);
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    let with_cpuid = |events: &str| Counter::builder(events).fence(Fence::Cpuid);
    let trials = [
        trial("two_reads_are_20_apart", intel(), move || {
            assert_at_most(20, distance(&with_cpuid("instructions").reader().unwrap()));
        }),
        trial("two_subtracting_reads_are_30_apart", intel(), move || {
            assert_at_most(
                30,
                distance(&with_cpuid("instructions-minus-irqs:u").reader().unwrap()),
            );
        }),
        trial(
            "two_reads_of_four_events_are_64_apart",
            intel(),
            move || {
                assert_at_most(
                    64,
                    group_distance(&with_cpuid(FOUR_EVENTS).group_reader().unwrap()),
                );
            },
        ),
        trial(
            "no_syscall_atomic_or_allocation",
            amd(),
            the_rdpmc_path_is_pure,
        ),
        trial("brackets_are_cheap", intel(), brackets_are_cheap),
        trial("opening_is_short::intel", intel(), opening_is_short),
        trial("opening_is_short::amd", amd(), opening_is_short),
    ];
    trials.map(Test::release_only).into()
}
