//! The call tree.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::{panic, thread};

use pmcount::functions::{CallPath, Functions};
use pmcount::{Counter, Reader};
use support::{Test, tests};

use super::functions::functions_of;
use super::kernels::{after_tail_call, catches, falls_through, leaf, loops, ping, recurse, twice};
use crate::engine::translator;

pub fn tests() -> Vec<Test> {
    tests![
        direct_and_indirect_calls: Translator,
        recursion_is_counted_once: Translator,
        a_tail_call_ends_with_its_caller: Translator,
        functions_that_jump_to_each_other_keep_the_tree_shallow: Translator,
        a_long_jump_leaves_the_frames_between: Translator,
        a_panic_leaves_the_frames_between: Translator,
        a_trace_longer_than_its_buffer_is_whole: Translator,
        tracing_changes_no_count: Translator,
        an_inherited_thread_has_a_tree_of_its_own: Translator,
        too_many_paths_cost_only_the_tree: Translator,
    ]
}

fn tracer() -> Reader {
    let builder = Counter::builder("instructions-translated:u");
    builder.trace_calls(true).inherit(true).reader().unwrap()
}

/// Each path from `top` down, as names joined by `/`, with its calls and its count.
fn tree(functions: &Functions, top: &str) -> BTreeMap<String, (u64, u64)> {
    let paths = functions.call_paths().unwrap();
    let mut names: Vec<Option<String>> = Vec::new();
    for path in paths {
        let name = functions.all()[path.function()].name();
        names.push(match path.caller().and_then(|at| names[at].as_ref()) {
            Some(caller) => Some(format!("{caller}/{name}")),
            None => name.ends_with(top).then(|| top.to_owned()),
        });
    }
    let figures =
        |(name, path): (Option<_>, &CallPath)| Some((name?, (path.calls(), path.count())));
    names.into_iter().zip(paths).filter_map(figures).collect()
}

#[track_caller]
fn assert_tree(region: impl FnOnce(), expected: &[(&str, u64, u64)]) -> Functions {
    let functions = functions_of(&tracer(), region);
    let top = expected[0].0;
    let expected = expected.iter().map(|it| (it.0.to_owned(), (it.1, it.2)));
    assert_eq!(tree(&functions, top), expected.collect());
    let tops = functions
        .call_paths()
        .unwrap()
        .iter()
        .filter(|it| it.caller().is_none());
    assert_eq!(
        tops.map(CallPath::inclusive).sum::<u64>(),
        functions.total()
    );
    functions
}

fn direct_and_indirect_calls() {
    let functions = assert_tree(|| twice(), &[("twice", 1, 4), ("twice/leaf", 2, 8)]);
    let twice = functions.get("twice").unwrap();
    assert_eq!((twice.calls(), twice.inclusive()), (Some(1), Some(12)));
}

fn recursion_is_counted_once() {
    let expected = [
        ("recurse", 1, 4),
        ("recurse/recurse", 1, 4),
        ("recurse/recurse/leaf", 1, 4),
    ];
    assert_tree(|| recurse(2), &expected);

    let functions = functions_of(&tracer(), || recurse(50_000));
    let recurse = functions.get("recurse").unwrap();
    assert_eq!(
        (recurse.calls(), recurse.inclusive()),
        (Some(50_000), Some(200_004))
    );
}

fn a_tail_call_ends_with_its_caller() {
    let expected = [
        ("after_tail_call", 1, 3),
        ("after_tail_call/tail_calls_twice", 1, 2),
        ("after_tail_call/tail_calls_twice/twice", 1, 4),
        ("after_tail_call/tail_calls_twice/twice/leaf", 2, 8),
        ("after_tail_call/leaf", 1, 4),
    ];
    assert_tree(|| after_tail_call(), &expected);
    let expected = [("falls_through", 1, 2), ("falls_through/fallen_into", 1, 2)];
    assert_tree(|| falls_through(), &expected);
}

fn functions_that_jump_to_each_other_keep_the_tree_shallow() {
    assert_tree(
        || ping(1000),
        &[("ping", 1000, 2001), ("ping/pong", 999, 1998)],
    );
}

fn a_long_jump_leaves_the_frames_between() {
    let expected = [
        ("catches", 1, 5),
        ("catches/passes", 1, 1),
        ("catches/passes/throws", 1, 2),
        ("catches/leaf", 1, 4),
    ];
    assert_tree(|| catches(), &expected);
}

fn a_panic_leaves_the_frames_between() {
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            loops(3);
        }
    }
    #[inline(never)]
    fn fails() {
        let _guard = Guard;
        black_box(|| panic::resume_unwind(Box::new(())))();
    }
    #[inline(never)]
    fn survives() {
        assert!(panic::catch_unwind(fails).is_err());
        twice();
        black_box(());
    }
    let tree = tree(&functions_of(&tracer(), survives), "::survives");
    assert_eq!(tree["::survives/twice"], (1, 4));
    let dropped = Vec::from_iter(tree.keys().filter(|path| path.ends_with("/loops")));
    assert!(
        matches!(dropped[..], [path] if path.contains("::fails/") && !path.contains("_Unwind")),
        "{dropped:?}"
    );
}

fn a_trace_longer_than_its_buffer_is_whole() {
    const ROUNDS: u64 = 2_000_000;
    let expected = [
        ("loops", 1, 3 * ROUNDS + 1),
        ("loops/leaf", ROUNDS, 4 * ROUNDS),
    ];
    assert_tree(|| loops(ROUNDS), &expected);
}

fn tracing_changes_no_count() {
    #[inline(never)]
    fn formats() {
        use std::io::Write;
        let mut text = [0; 200];
        write!(
            &mut text[..],
            "{:?}",
            black_box((1.5e-7, [3, 4], Some('x')))
        )
        .unwrap();
        black_box(());
    }
    formats();
    let [plain, traced] = [translator(), tracer()].map(|it| functions_of(&it, formats));
    assert_eq!(plain.to_string(), traced.to_string());

    // Nothing that `formats` called has strayed from under it.
    let below = tree(&traced, "::formats")
        .into_values()
        .map(|it| it.1)
        .sum::<u64>();
    assert!(
        below > 1000 && traced.total() - below < 10,
        "{below} of {traced}"
    );
}

fn an_inherited_thread_has_a_tree_of_its_own() {
    let region = || {
        let threads = [(); 3].map(|()| thread::spawn(|| twice()));
        threads.into_iter().for_each(|it| it.join().unwrap());
        leaf();
    };
    assert_tree(region, &[("twice", 3, 12), ("twice/leaf", 6, 24)]);
}

fn too_many_paths_cost_only_the_tree() {
    const LEVELS: u64 = 1_000_001;
    let measure = || functions_of(&tracer(), || recurse(LEVELS));
    let deep = thread::Builder::new().stack_size(32 << 20).spawn(measure);
    let functions = deep.unwrap().join().unwrap();
    assert_eq!(functions.get("recurse").unwrap().count(), 4 * LEVELS);
    assert_eq!(functions.call_paths(), None);
}
