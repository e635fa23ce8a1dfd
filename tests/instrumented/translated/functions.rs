//! Counts by function.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use pmcount::functions::{Function, Functions};
use pmcount::{Counter, ErrorKind, Reader};
use support::{Test, tests};
use support::{assert_refused, value};

use super::kernels::{asks_the_cpu, falls_through, leaf, loops, recurse, twice};
use crate::code::Code;
use crate::engine::translator;

pub fn tests() -> Vec<Test> {
    tests![
        each_function_has_its_own_instructions: Translator,
        branches_have_functions_too: Translator,
        they_add_up_to_what_measure_counts: Translator,
        nothing_of_the_bracket_is_named: Translator,
        regions_nest: Translator,
        inherited_threads_add_their_functions: Translator,
        an_outer_regions_thread_is_not_taken_for_overhead: Translator,
    code_with_no_symbol_is_named_by_its_place: Translator,
        code_that_depends_on_the_cpu_is_marked: Translator,
        other_events_are_refused_and_the_region_runs,
    ]
}

pub fn functions_of<T>(reader: &Reader, region: impl FnOnce() -> T) -> Functions {
    reader.measure_functions(region).1.unwrap()
}

fn counts<const N: usize>(functions: &Functions, names: [&str; N]) -> [u64; N] {
    names.map(|name| functions.get(name).map_or(0, Function::count))
}

fn each_function_has_its_own_instructions() {
    let reader = translator();
    // The second region runs from the first one's copies.
    for rounds in [1, 1000] {
        let functions = functions_of(&reader, || {
            (twice(), recurse(5), loops(rounds), falls_through())
        });
        let names = [
            "twice",
            "recurse",
            "loops",
            "leaf",
            "falls_through",
            "fallen_into",
        ];
        let expected = [4, 20, 3 * rounds + 1, 4 * (3 + rounds), 2, 2];
        assert_eq!(counts(&functions, names), expected, "{functions}");
        assert!(
            functions
                .all()
                .is_sorted_by(|one, next| one.count() >= next.count())
        );
        assert_eq!(
            (functions.call_paths(), functions.all()[0].calls()),
            (None, None)
        );
    }
}

fn branches_have_functions_too() {
    let reader = Counter::builder("branches-translated:u").reader().unwrap();
    let functions = functions_of(&reader, || loops(10));
    assert_eq!(counts(&functions, ["loops", "leaf"]), [21, 10]);
}

fn they_add_up_to_what_measure_counts() {
    let reader = translator();
    for length in [0, 1, 300] {
        let mut numbers = [0_u32; 300];
        let mut sort = || {
            let mut random = fastrand::Rng::with_seed(7);
            numbers[..length].fill_with(|| random.u32(..));
            black_box(&mut numbers[..length]).sort_unstable();
        };
        let sort: &mut dyn FnMut() = black_box(&mut sort);
        sort();
        let total = value(reader.measure(&mut *sort).1);
        assert_eq!(functions_of(&reader, sort).total(), total);
    }
}

fn nothing_of_the_bracket_is_named() {
    let reader = translator();
    assert_eq!(functions_of(&reader, || ()).all(), []);
    let functions = functions_of(&reader, || leaf());
    let is_ours = |it: &Function| it.name().contains("pmcount");
    assert!(!functions.all().iter().any(is_ours), "{functions}");
}

fn regions_nest() {
    let reader = translator();
    let (inner, outer) = reader.measure_functions(|| {
        loops(2);
        let inner = functions_of(&reader, || loops(10));
        reader.measure(|| loops(100)).1.value().unwrap();
        inner
    });
    assert_eq!(counts(&inner, ["leaf"]), [40]);
    assert_eq!(counts(&outer.unwrap(), ["leaf"]), [4 * 112]);

    let (inner, count) = reader.measure(|| (loops(50_000), functions_of(&reader, || loops(10))).1);
    assert_eq!(counts(&inner, ["leaf"]), [40]);
    // Naming the inner region's functions takes far more than the margin, and is not counted.
    assert!((350_000..360_000).contains(&value(count)), "{count}");
}

fn inherited_threads_add_their_functions() {
    for (inherit, leaves) in [(false, 1), (true, 111)] {
        let builder = Counter::builder("instructions-translated:u").inherit(inherit);
        let functions = functions_of(&builder.reader().unwrap(), || {
            let grandchild = || thread::spawn(|| loops(100)).join().unwrap();
            thread::spawn(move || (loops(10), grandchild()))
                .join()
                .unwrap();
            leaf();
        });
        assert_eq!(counts(&functions, ["leaf"]), [4 * leaves]);
    }
}

fn an_outer_regions_thread_is_not_taken_for_overhead() {
    let builder = Counter::builder("instructions-translated:u").inherit(true);
    let (reader, is_done) = (builder.reader().unwrap(), AtomicBool::new(false));
    assert_eq!(functions_of(&reader, || ()).total(), 0);
    let beside_a_thread = |work: &mut dyn FnMut()| {
        is_done.store(false, Relaxed);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
            work();
            is_done.store(true, Relaxed);
        });
    };
    let mut leaves = Vec::new();
    let leaf = |_| counts(&functions_of(&reader, || loops(10)), ["leaf"]);
    functions_of(&reader, || {
        beside_a_thread(&mut || leaves.extend((0..100).map(leaf)))
    });
    assert_eq!(leaves, [[40]; 100]);

    let mut refusal = None;
    let mut inner = || refusal = Some(reader.measure_functions(|| ()).1);
    value(reader.measure(|| beside_a_thread(&mut inner)).1);
    assert_refused(refusal.unwrap(), ErrorKind::NoValue, &["not by function"]);
}

fn code_with_no_symbol_is_named_by_its_place() {
    const NOP_NOP_RET: &[u8] = &[0x90, 0x90, 0xc3];
    let [_, generated, _] = Code::in_each_mode(NOP_NOP_RET);
    let functions = functions_of(&translator(), || generated.call(0));
    assert_eq!(counts(&functions, ["[generated or unloaded code]"]), [3]);
}

fn code_that_depends_on_the_cpu_is_marked() {
    let text = black_box(c"some text".as_ptr());
    // SAFETY: it is a C string.
    let length = || unsafe { libc::strlen(text) };
    let functions = functions_of(&translator(), || (leaf(), asks_the_cpu(), length()));
    let marked = functions.all().iter().filter(|it| it.is_cpu_dependent());
    let mut marked = Vec::from_iter(marked.map(Function::name));
    marked.sort_unstable();
    assert_eq!(marked, ["asks_the_cpu", "strlen"], "{functions}");
}

fn other_events_are_refused_and_the_region_runs() {
    let reader = Counter::builder("wall-time").reader().unwrap();
    let (output, functions) = reader.measure_functions(|| 7);
    assert_eq!(output, 7);
    assert_refused(
        functions,
        ErrorKind::Conflict,
        &["instructions-translated:u"],
    );
}
