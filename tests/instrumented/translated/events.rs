//! The exact events other than instructions and branches, and the modelled ones.

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::thread;

use pmcount::bench::{Repeat, check_budget};
use pmcount::functions::Cost;
use pmcount::{Counter, ErrorKind, Event, Missing, Unit};
use support::{Test, tests, value};

use crate::code::{Code, routine};
use crate::engine::translator;

pub fn tests() -> Vec<Test> {
    tests![
        loads_stores_and_system_calls_are_exact: Translator,
        each_allocation_counts_once_with_its_size: Translator + Release,
        scattered_accesses_miss_and_a_scan_does_not: Translator + Release,
        only_chance_is_mispredicted: Translator,
        each_kind_of_cost_is_in_the_cycles_and_in_its_function: Translator + Release,
        repeats_budgets_and_threads_have_every_event: Translator + Release,
        a_failed_budget_names_the_functions_that_cost_most: Translator + Release,
        a_thread_that_an_outer_region_started_is_not_passed_off_as_modelled: Translator,
    ]
}

/// The counts of a second run.
fn counts<const N: usize, T>(events: [&str; N], mut work: impl FnMut() -> T) -> [u64; N] {
    let readers = Counter::builder(&events[..]).group_reader().unwrap();
    let [_, counts] = [(); 2].map(|()| readers.measure(&mut work).1);
    std::array::from_fn(|at| value(counts[at]))
}

fn loads_stores_and_system_calls_are_exact() {
    let turn = routine!(
        "2: push rdi",
        "add qword ptr [rsp], 0",
        "cmp qword ptr [rsp], 1",
        "lea rax, [rsp + 8]",
        "nop dword ptr [rax]",
        "prefetcht0 [rax]",
        "mov [rsp - 8], rax",
        "call 3f",
        "pop rdi",
        "dec rdi",
        "jnz 2b",
        "ret",
        "3: mov eax, 39",
        "syscall",
        "ret",
    );
    let events = [
        "loads-translated",
        "stores-translated",
        "syscalls-translated",
    ];
    for code in Code::in_each_mode(turn) {
        let [short, long] = [1, 1001].map(|turns| counts(events, || code.call(turns)));
        assert_eq!([0, 1, 2].map(|at| long[at] - short[at]), [4000, 4000, 1000]);
        // A reader of one event after another must not be given the other's copies.
        for (at, event) in events.into_iter().enumerate() {
            let [[few], [many]] = [1, 1001].map(|turns| counts([event], || code.call(turns)));
            assert_eq!(many - few, long[at] - short[at]);
        }
    }
}

fn each_allocation_counts_once_with_its_size() {
    let events = ["allocations-translated", "allocated-bytes-translated"];
    assert_eq!(Event::ALLOCATED_BYTES_TRANSLATED.unit(), Unit::Bytes);
    assert_eq!(counts(events, || ()), [0, 0]);
    assert_eq!(
        counts(events, || black_box(Box::new([1_u8; 100]))),
        [1, 100]
    );
    let growing = || {
        let mut bytes = black_box(vec![0_u8; 10]);
        bytes.reserve_exact(1 << 20);
        black_box(bytes)
    };
    assert_eq!(counts(events, growing), [2, 20 + (1 << 20)]);
    // Rust serves this with `posix_memalign`, a copy and `free`.
    let aligned = Layout::from_size_align(300, 4096).unwrap();
    // SAFETY: the layout has a size, and each pointer is given back once.
    let moved = || unsafe {
        black_box(alloc::realloc(
            black_box(alloc::alloc(aligned)),
            aligned,
            700,
        ))
    };
    assert_eq!(counts(events, moved), [2, 1000]);
    // SAFETY: the calls take any sizes, and `realloc` a null pointer.
    let in_c = || unsafe {
        for _ in 0..50_000 {
            libc::free(black_box(libc::calloc(3, 5)));
            libc::free(black_box(libc::realloc(black_box(std::ptr::null_mut()), 5)));
        }
    };
    assert_eq!(counts(events, in_c), [100_000, 1_000_000]);
}

const WORDS: usize = 1 << 23;

#[inline(never)]
fn walk(words: &[u64], stride: usize) -> u64 {
    let positions = (0..WORDS / 8).map(|at| at * stride % WORDS);
    positions.map(|at| words[at]).sum()
}

fn scattered_accesses_miss_and_a_scan_does_not() {
    let words = vec![1; WORDS];
    let events = [
        "l1-misses-modelled",
        "llc-misses-modelled",
        "cycles-modelled",
    ];
    let [scan, scattered] = [8, 8 * 4099].map(|it| counts(events, || walk(&words, black_box(it))));
    let (lines, pages) = (WORDS as u64 / 8, WORDS as u64 / 512);
    assert!(
        scan[0].abs_diff(pages) < 10 && scan[1] <= scan[0],
        "{scan:?}"
    );
    assert!(
        scattered[1] > lines / 8 && scattered[2] > 2 * scan[2],
        "{scattered:?} {scan:?}"
    );
}

/// Takes one of 20,000 branches for each time that a generator's top bit and `rdi` are both set.
fn by_chance() -> [Code; 3] {
    Code::in_each_mode(routine!(
        "rdtsc",
        "mov ecx, 20000",
        "movabs rsi, 6364136223846793005",
        "2: imul rax, rsi",
        "inc rax",
        "test rax, rdi",
        "js 3f",
        "nop",
        "3: dec ecx",
        "jnz 2b",
        "ret",
    ))
}

fn only_chance_is_mispredicted() {
    for code in by_chance() {
        let [[never], [half]] =
            [0, !0].map(|it| counts(["branch-misses-modelled"], || code.call(it)));
        assert!(
            never < 10 && (9000..11_000).contains(&half),
            "{never} {half}"
        );
    }
}

fn each_kind_of_cost_is_in_the_cycles_and_in_its_function() {
    #[inline(never)]
    fn divides() -> u64 {
        (1..10_000).fold(u64::MAX, |it, by| (it | 1 << 63) / black_box(by))
    }

    let (words, mut copy) = (vec![1; WORDS], vec![2_u8; 1 << 20]);
    let bytes = copy.clone();
    let fresh = || {
        let mut zeroed = black_box(vec![0_u8; 64 << 20]);
        (0..100).for_each(|at| zeroed[at << 16] = 1);
        black_box(&zeroed);
    };
    let target = Code(copy.as_mut_ptr() as usize);
    let works: [(Cost, &dyn Fn(), &str); 6] = [
        (
            Cost::CacheMisses,
            &|| _ = black_box(walk(&words, black_box(4099))),
            "walk",
        ),
        (Cost::MemoryTraffic, &|| target.write(&bytes), ""),
        (Cost::BranchMisses, &|| _ = by_chance()[0].call(!0), ""),
        (Cost::PageFaults, &fresh, ""),
        (
            Cost::SystemCalls,
            &|| (0..100).for_each(|_| thread::yield_now()),
            "yield",
        ),
        (
            Cost::SlowInstructions,
            &|| _ = black_box(divides()),
            "divides",
        ),
    ];
    let reader = Counter::builder(Event::CYCLES_MODELLED).reader().unwrap();
    for (cost, work, name) in works {
        let [_, functions] = [(); 2].map(|()| reader.measure_functions(work).1.unwrap());
        let greatest = functions.costs().max_by_key(|it| it.1).unwrap();
        assert!(
            greatest.0 == cost && greatest.1 > functions.total() / 2,
            "{cost}: {functions:?}"
        );
        assert!(functions.all()[0].name().contains(name), "{functions}");
        let total = value(reader.measure(work).1);
        assert!(
            total.abs_diff(functions.total()) < total / 10,
            "{cost}: {total} {functions}"
        );
    }
}

fn repeats_budgets_and_threads_have_every_event() {
    let events = "instructions-translated,branches-translated,loads-translated,stores-translated,\
                  syscalls-translated,allocations-translated,allocated-bytes-translated,\
                  cycles-modelled,l1-misses-modelled,llc-misses-modelled,branch-misses-modelled";
    let work = || thread::spawn(|| black_box(vec![1_u8; 40 << 20]).len()).join();
    let summary = Repeat::new(events).runs(2).run(work).unwrap();
    assert_eq!(summary.events().len(), 11);
    for event in summary.events() {
        let (mean, functions) = (event.mean().unwrap().as_f64(), event.functions().unwrap());
        assert!(mean > 0.0, "{summary}");
        assert_eq!(
            functions.total() as f64 / functions.iterations() as f64,
            mean
        );
    }
    let faults = summary
        .event("cycles-modelled:u")
        .unwrap()
        .functions()
        .unwrap();
    let faults = faults
        .costs()
        .find(|it| it.0 == Cost::PageFaults)
        .unwrap()
        .1
        / faults.iterations();
    assert!(faults > 10_240 * 1000, "{faults}");

    let boxes = |limit| {
        check_budget("allocations-translated", limit, || {
            [1, 2].map(|it| black_box(Box::new(it)))
        })
    };
    assert!(boxes(2).is_ok());
    assert_eq!(boxes(1).unwrap_err().kind(), ErrorKind::OverBudget);
    assert_eq!(Code::in_text(routine!("ret")).count(&translator(), 0).1, 1);
}

fn a_failed_budget_names_the_functions_that_cost_most() {
    #[inline(never)]
    fn costly() -> u64 {
        (0..black_box(1000)).map(black_box).sum()
    }
    let error = check_budget("instructions-translated", 100, || black_box(costly())).unwrap_err();
    let message = error.to_string();
    let first = message.lines().nth(1).unwrap_or_default();
    assert!(
        first.contains(" 99.") || first.contains("100.0%"),
        "{message}"
    );
    assert!(first.contains("::costly"), "{message}");
}

fn a_thread_that_an_outer_region_started_is_not_passed_off_as_modelled() {
    let [outer, inner] = [Event::INSTRUCTIONS_TRANSLATED, Event::CYCLES_MODELLED]
        .map(|event| Counter::builder(event).inherit(true).reader().unwrap());
    let (inner_count, outer_count) = outer.measure(|| {
        let worker = thread::spawn(|| ());
        inner.measure(|| worker.join()).1
    });
    assert_eq!(
        [outer_count, inner_count].map(|it| it.missing()),
        [None, Some(Missing::BadNesting)]
    );
}
