//! The process-wide profiler and its macros. Each test has a process of its own.

use std::hint::black_box;
use std::{panic, thread};

use pmcount::profile::{Installed, Profile, Warning};
use pmcount::{Counter, ErrorKind, Profiler, blocked, hit, span};
use support::assembly::nops;
use support::folder::Folder;
use support::process::Child;
use support::recording::Recording;
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        the_macros_record_only_once_a_profiler_is_installed,
        exit_finishes_the_profile,
        a_panic_leaves_the_profile_cut_short,
        an_error_before_finish_leaves_the_profile_cut_short,
        with_profiling_off_a_span_is_a_load_and_a_branch: Translator + Release,
        a_macro_adds_next_to_nothing_to_its_parent: Translator + Release,
    ]
}

fn query(key: impl Fn() -> u64) {
    let _span = span!("query", key());
    hit!("query", key());
    hit!("query");
    drop(blocked!("query"));
}

fn the_macros_record_only_once_a_profiler_is_installed() {
    let _off = Profiler::disabled().install().unwrap();
    query(|| panic!("an argument is not evaluated while profiling is off"));
    let [recording, second] = ["wall-time"; 2].map(Recording::start);
    let installed = recording.profiler.clone().install().unwrap();
    assert_eq!(
        second.profiler.install().unwrap_err().kind(),
        ErrorKind::Busy
    );
    let build = span!("build");
    let parent = Profiler::global().current_span();
    let task = move || {
        let _task = span!(parent: parent, "task", Profiler::global().label("lib.rs"));
        query(|| 1);
    };
    thread::spawn(task).join().unwrap();
    query(|| 2);
    drop((build, installed));
    query(|| 3);

    let summary = Profile::open(recording.path()).unwrap().summary().unwrap();
    let query = summary.get("query").unwrap();
    assert_eq!((query.calls(), query.hits()), (2, 4));
    let (mut profile, mut children) = (recording.finish(), Vec::new());
    while let Some(record) = profile.next_record().unwrap() {
        children.extend(
            record
                .named_parent()
                .map(|_| record.argument().unwrap().to_string()),
        );
    }
    assert_eq!(children, ["lib.rs"; 2]);
    assert_eq!(profile.warnings(), []);
}

fn exit_finishes_the_profile() {
    let folder = Folder::new();
    let exiting = Child::fork(|| {
        let _profile = Profiler::create(folder.path("p"), "wall-time")
            .unwrap()
            .install()
            .unwrap();
        let _main = span!("main");
        query(|| 1);
        std::process::exit(0);
    });
    exiting.run();
    let mut profile = Profile::open(folder.path("p")).unwrap();
    let summary = profile.summary().unwrap();
    assert_eq!(summary.get("query").unwrap().calls(), 1);
    assert_eq!(summary.get("main").unwrap().unfinished(), 1);
    assert_eq!(profile.warnings(), []);
}

fn a_panic_leaves_the_profile_cut_short() {
    let recording = Recording::start("wall-time");
    let main = panic::AssertUnwindSafe(|| {
        let _profile = recording.profiler.clone().install().unwrap();
        query(|| 1);
        panic::resume_unwind(Box::new(()));
    });
    panic::catch_unwind(main).unwrap_err();
    let mut profile = recording.finish();
    assert_eq!(profile.summary().unwrap().labels()[0].calls(), 1);
    assert_eq!(profile.warnings(), [Warning::CutShort]);
}

fn an_error_before_finish_leaves_the_profile_cut_short() {
    let folder = Folder::new();
    let endings: [(fn(Installed), _); 3] = [
        (drop, &[Warning::CutShort][..]),
        (std::mem::forget, &[Warning::CutShort]),
        (|profile| profile.finish().unwrap(), &[]),
    ];
    for (end, warnings) in endings {
        let failing = Child::fork(|| {
            let profiler = Profiler::create(folder.path("p"), "wall-time").unwrap();
            let profile = profiler.install().unwrap();
            query(|| 1);
            end(profile);
            std::process::exit(2);
        });
        assert_eq!(failing.status().code(), Some(2));
        let mut profile = Profile::open(folder.path("p")).unwrap();
        assert_eq!(profile.summary().unwrap().labels()[0].calls(), 1);
        assert_eq!(profile.warnings(), warnings);
    }
}

fn with_profiling_off_a_span_is_a_load_and_a_branch() {
    #[inline(always)]
    fn step() {
        let _span = span!("off");
        nops::<1>();
    }

    // Both have a span, so that both have a frame.
    #[inline(never)]
    fn steps<const HAS_FOUR_MORE: bool>() {
        step();
        if HAS_FOUR_MORE {
            step();
            step();
            step();
            step();
        }
    }

    let events = "instructions-translated:u,branches-translated:u";
    let readers = Counter::builder(events).group_reader().unwrap();
    let [one, five] = [steps::<false> as fn(), steps::<true>].map(|function| {
        let ((), counts) = readers.measure(black_box(function));
        [0, 1].map(|event| counts[event].value().unwrap())
    });
    let [instructions, branches] = [0, 1].map(|event| (five[event] - one[event]) / 4);
    // The nop, the load and perhaps its address, a test, and the branch.
    assert_eq!(branches, 1);
    assert!(instructions <= 5, "{instructions}");
}

fn a_macro_adds_next_to_nothing_to_its_parent() {
    let recording = Recording::start("instructions-translated:u");
    let _profile = recording.profiler.clone().install().unwrap();
    for _ in 0..black_box(2) {
        let _outer = span!("outer");
        nops::<100>();
        let _inner = span!("inner");
    }
    let own = recording.spans()[3].own[0].unwrap();
    assert!(own.abs_diff(100) <= 6 + 12, "{own}");
}
