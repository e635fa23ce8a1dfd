//! Translated counts of real crates against two steppers. `../../run` runs these in each build.

mod forked;
mod stepper;
mod symbols;

use std::arch::asm;
use std::collections::BTreeMap;
use std::hash::RandomState;
use std::hint::black_box;

use iced_x86::FlowControl;
use pmcount::{Count, Counter, GroupReader, Reader};
use pmcount_real_crates::workloads::{Size, Work, Workload};
use serde_json::{Value, json};

use forked::Reply;

const TRANSLATED: &str = "instructions-translated:u";
const BRANCHES: &str = "branches-translated:u";

fn prepare(name: &str, size: Size) -> Work {
    // Draws this thread's hash keys, so that the children share them.
    black_box(RandomState::new());
    Workload::named(name).unwrap().prepare(size)
}

/// Runs the work from a page boundary of the stack, since libc's routines look at alignment.
#[inline(never)]
fn run(work: &mut Work) -> Vec<u8> {
    extern "C" fn enter(call: &mut (&mut Work, Vec<u8>)) {
        call.1 = call.0();
    }
    let mut call = (work, Vec::new());
    // SAFETY: this is a C call on a lower part of the same stack, and `r12` survives it.
    unsafe {
        asm!(
            "mov r12, rsp", "and rsp, -4096", "call {}", "mov rsp, r12",
            sym enter, in("rdi") &raw mut call, out("r12") _, clobber_abi("C"),
        );
    }
    call.1
}

fn value(count: Count) -> u64 {
    count.value().unwrap_or_else(|| panic!("{count}"))
}

/// Gives the outputs and the counts of a first run and of a later one, natively or by the event at
/// `chosen`. A reader serves only the process that opened it, and opening marks the heap, so each
/// child opens them all.
fn twice<const N: usize>(work: &mut Work, events: [&str; N], chosen: Option<usize>) -> Reply {
    Reply::of(|| {
        let readers = events.map(|event| Counter::builder(event).reader().unwrap());
        let mut measure = || match chosen {
            None => (run(work), 0),
            Some(at) => {
                let (output, count) = readers[at].measure(|| run(work));
                (output, value(count))
            }
        };
        let (first, later) = (measure(), measure());
        json!({"outputs": [first.0, later.0], "counts": [first.1, later.1]})
    })
}

fn totals_equal_the_steppers(name: &str) {
    let mut work = prepare(name, Size::Small);
    let events = [TRANSLATED, "instructions-stepped:u"];
    let replies = [None, Some(0), Some(1)].map(|chosen| twice(&mut work, events, chosen));
    let [native, translated, stepped] = replies.map(Reply::read);
    println!("{name}: {}", stepped["counts"]);
    assert!(stepped["counts"][1].as_u64() > Some(5000));
    assert_eq!(translated["counts"], stepped["counts"]);
    assert_eq!(translated["outputs"], native["outputs"]);
}

/// The counts of the work, less those of no work: that leaves out the way in and out.
fn net<K: Ord>(of_work: Value, of_nothing: Value, key: fn(&Value) -> K) -> BTreeMap<K, i64> {
    let mut net = BTreeMap::new();
    for (counts, sign) in [(of_work, 1), (of_nothing, -1)] {
        for (place, count) in serde_json::from_value::<Vec<(Value, i64)>>(counts).unwrap() {
            *net.entry(key(&place)).or_default() += sign * count;
        }
    }
    net.retain(|_, count| *count != 0);
    net
}

fn address(place: &Value) -> u64 {
    place.as_u64().unwrap()
}

fn addresses_and_branches_equal_a_trace(name: &str, is_warm: bool) {
    let mut works = [prepare(name, Size::Small), Box::new(Vec::new)];
    let replies = works.each_mut().map(|work| {
        let mut reply = |count: fn(&GroupReader, &mut dyn FnMut()) -> Value| {
            Reply::of(|| {
                let both = format!("{TRANSLATED},{BRANCHES}");
                let readers = Counter::builder(both).group_reader().unwrap();
                let mut region = || drop(run(work));
                if is_warm {
                    readers.measure(&mut region);
                }
                count(&readers, &mut region)
            })
        };
        [
            reply(|_, region| json!(stepper::count_by_address(region))),
            reply(|_, region| json!(pmcount::__translator::count_by_address(region).unwrap())),
            reply(|it, region| json!(value(it.measure(region).1.get(BRANCHES).unwrap()))),
        ]
    });
    let [
        [traced, translated, branches],
        [traced_0, translated_0, branches_0],
    ] = replies.map(|replies| replies.map(Reply::read));
    let traced = net(traced, traced_0, address);
    let translated = net(translated, translated_0, address);
    assert!(traced.len() > 200, "{traced:x?}");
    let addresses = traced.keys().chain(translated.keys());
    let pairs = addresses.map(|address| (address, traced.get(address), translated.get(address)));
    let wrong = Vec::from_iter(pairs.filter(|(_, want, got)| want != got).take(20));
    assert!(wrong.is_empty(), "address, traced, translated: {wrong:x?}");

    let is_branch = |address| stepper::decode(address).flow_control() != FlowControl::Next;
    let traced_branches = traced.iter().filter(|(address, _)| is_branch(**address));
    assert_eq!(
        branches.as_i64().unwrap() - branches_0.as_i64().unwrap(),
        traced_branches.map(|(_, count)| count).sum::<i64>(),
    );
}

fn functions_equal_a_trace(name: &str, traces_calls: bool) {
    let mut works = [prepare(name, Size::Small), Box::new(Vec::new)];
    let replies = works.each_mut().map(|work| {
        let mut reply = |count: fn(&Reader, &mut dyn FnMut()) -> Value| {
            Reply::of(|| {
                let builder = Counter::builder(TRANSLATED).trace_calls(traces_calls);
                let reader = builder.reader().unwrap();
                // Both ways of counting then meet the same heap.
                reader.measure_functions(|| ()).1.unwrap();
                count(&reader, &mut || drop(run(work)))
            })
        };
        [
            reply(|_, region| json!(stepper::count_by_address(region))),
            reply(|reader, region| {
                let functions = reader.measure_functions(region).1.unwrap();
                let paths = functions.call_paths().unwrap_or_default();
                let tops = Vec::from_iter(paths.iter().filter(|it| it.caller().is_none()));
                assert!(tops.len() <= 1, "{tops:?} in\n{functions}");
                Value::from_iter(
                    functions
                        .all()
                        .iter()
                        .map(|it| json!([it.name(), it.count()])),
                )
            }),
        ]
    });
    let [[traced, named], [traced_0, named_0]] = replies.map(|replies| replies.map(Reply::read));
    let mut named = net(named, named_0, |name| {
        let merged = name.as_str().unwrap().split(" or ");
        merged.min_by_key(|it| (it.len(), *it)).unwrap().to_owned()
    });
    let (in_program, in_libraries) = symbols::by_function(&net(traced, traced_0, address));
    assert!(in_program.len() > 2, "{in_program:?}");
    for (function, count) in in_program {
        assert_eq!(named.remove(&function), Some(count), "{function}");
    }
    assert_eq!(named.values().sum::<i64>(), in_libraries, "{named:?}");
}

/// This needs no stepper, so it runs under an emulator too.
fn a_large_run_has_a_value_and_the_native_output(name: &str) {
    let mut work = prepare(name, Size::Large);
    let replies = [None, Some(0)].map(|chosen| twice(&mut work, [TRANSLATED], chosen));
    let [native, translated] = replies.map(Reply::read);
    assert!(translated["counts"][1].as_u64() > Some(2_000_000));
    assert!(translated["outputs"] == native["outputs"]);
}

macro_rules! workloads {
    ($($name:ident),*) => {$(
        mod $name {
            const NAME: &str = stringify!($name);

            #[test]
            fn totals() {
                super::totals_equal_the_steppers(NAME);
            }

            #[test]
            fn addresses_of_a_first_run() {
                super::addresses_and_branches_equal_a_trace(NAME, false);
            }

            #[test]
            fn addresses_of_a_later_run() {
                super::addresses_and_branches_equal_a_trace(NAME, true);
            }

            #[test]
            fn functions() {
                super::functions_equal_a_trace(NAME, false);
            }

            #[test]
            fn functions_with_calls() {
                super::functions_equal_a_trace(NAME, true);
            }

            #[test]
            fn large_output() {
                super::a_large_run_has_a_value_and_the_native_output(NAME);
            }
        }
    )*};
}

workloads!(
    markdown,
    json,
    regex,
    deflate,
    inflate,
    blake3,
    bigint,
    collections,
    rust,
    toml
);
