//! Spans on many threads, and across a fork.

use std::cell::RefCell;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use pmcount::profile::{Profile, Warning};
use pmcount::{ErrorKind, Profiler, Span};
use support::assert_refused;
use support::pages::FreshPages;
use support::process::{self, Child};
use support::recording::Recording;
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        each_thread_counts_for_itself_and_gives_its_counters_back,
        work_on_a_thread_with_no_span_or_in_a_child_is_noticed,
        finish_writes_the_spans_of_live_threads,
        finish_may_race_with_recording,
        the_last_drop_finishes_the_file,
        spans_may_outlive_the_threads_own_storage,
        a_forked_child_leaves_the_file_alone,
    ]
}

fn each_thread_counts_for_itself_and_gives_its_counters_back() {
    let recording = Recording::start("page-faults,task-clock");
    let workers = (1..=8).map(|number: u64| {
        let profiler = recording.profiler.clone();
        let work = move || {
            let mut pages = FreshPages::new(number * 10);
            let _span = profiler.span_with(profiler.label("work"), number);
            pages.touch(number * 10);
        };
        thread::Builder::new()
            .name(format!("worker {number}"))
            .spawn(work)
            .unwrap()
    });
    workers
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|worker| worker.join().unwrap());
    assert_eq!(process::open_events(std::process::id()), 0);

    let (spans, mut profile) = (recording.spans(), recording.finish());
    profile.summary().unwrap();
    assert_eq!(spans.len(), 8);
    for span in spans {
        let number: u64 = span.argument.unwrap().parse().unwrap();
        assert_eq!(span.own[0], Some(number * 10));
        assert_eq!(
            profile.threads()[span.thread].name(),
            Some(&*format!("worker {number}"))
        );
    }
}

fn work_on_a_thread_with_no_span_or_in_a_child_is_noticed() {
    let is_noticed = |work: fn(&Profiler)| {
        let recording = Recording::start("task-clock");
        let profiler = &recording.profiler;
        let span = profiler.span(profiler.label("build"));
        work(profiler);
        drop(span);
        let mut profile = recording.finish();
        profile.summary().unwrap();
        matches!(profile.warnings(), [Warning::NoCounters { reason, .. }] if reason.contains("open a span"))
    };
    fn work() {
        process::burn(std::time::Duration::from_millis(30));
    }
    assert!(is_noticed(|_| thread::spawn(work).join().unwrap()));
    assert!(is_noticed(|_| Child::fork(work).run()));
    assert!(!is_noticed(|profiler| {
        thread::spawn(thread::park);
        thread::scope(|scope| {
            scope.spawn(|| {
                let _span = profiler.span(profiler.label("task"));
                work();
            });
        });
    }));
}

fn finish_writes_the_spans_of_live_threads() {
    let recording = Recording::start("wall-time");
    let (profiler, meeting) = (&recording.profiler, Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            let _open = profiler.span(profiler.label("open"));
            (0..3_000).for_each(|_| drop(profiler.span(profiler.label("ended"))));
            meeting.wait();
            meeting.wait();
        });
        meeting.wait();
        let summary = recording.summary();
        meeting.wait();
        let counts = ["ended", "open"].map(|label| {
            summary
                .get(label)
                .map(|label| (label.calls(), label.unfinished()))
        });
        assert_eq!(counts, [Some((3_000, 0)), Some((1, 1))]);
    });
}

fn finish_may_race_with_recording() {
    for _ in 0..10 {
        let recording = Recording::start("wall-time");
        let (ended, stop) = (AtomicU64::new(0), AtomicBool::new(false));
        let label = recording.profiler.label("span");
        let before_finish = thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while !stop.load(SeqCst) {
                        drop(recording.profiler.span(label));
                        ended.fetch_add(1, SeqCst);
                    }
                });
            }
            while ended.load(SeqCst) < 5_000 {
                thread::yield_now();
            }
            let before_finish = ended.load(SeqCst);
            recording.profiler.finish().unwrap();
            stop.store(true, SeqCst);
            before_finish
        });
        let summary = recording.summary();
        let span = summary.get("span").unwrap();
        assert!(
            span.calls() - span.unfinished() >= before_finish && span.unfinished() <= 3,
            "{span:?}"
        );
    }
}

fn the_last_drop_finishes_the_file() {
    let mut recording = Recording::start("page-faults");
    let clone = std::mem::take(&mut recording.profiler).clone();
    drop(clone.span(clone.label("span")));
    drop(clone);
    assert_eq!(process::open_events(std::process::id()), 0);
    let mut profile = Profile::open(recording.path()).unwrap();
    assert_eq!(
        (
            profile.summary().unwrap().labels().len(),
            profile.warnings()
        ),
        (1, &[][..])
    );
}

fn spans_may_outlive_the_threads_own_storage() {
    struct Late(Profiler, Option<Span>);
    impl Drop for Late {
        fn drop(&mut self) {
            let mut pages = FreshPages::new(7);
            let _span = self.0.span(self.0.label("in a destructor"));
            pages.touch(7);
        }
    }
    thread_local!(static LATE: RefCell<Option<Late>> = const { RefCell::new(None) });
    for stays_open in [true, false] {
        let recording = Recording::start("page-faults");
        let profiler = recording.profiler.clone();
        let work = move || {
            LATE.with_borrow_mut(|late| {
                let late = late.insert(Late(profiler.clone(), None));
                late.1 = Some(profiler.span(profiler.label("early"))).filter(|_| stays_open);
            });
        };
        thread::spawn(work).join().unwrap();
        assert_eq!(process::open_events(std::process::id()), 0);
        let spans = recording.spans();
        let named = |label: &str| spans.iter().find(|span| span.label == label).unwrap();
        let (early, late) = (named("early"), named("in a destructor"));
        assert!(early.is_finished);
        assert_eq!(late.own[0], Some(7));
        // Inside an open span it is a child. On new counters, it would be counted twice.
        assert_eq!(late.thread == early.thread, stays_open);
    }
}

fn a_forked_child_leaves_the_file_alone() {
    let recording = Recording::start("page-faults");
    let profiler = &recording.profiler;
    let label = profiler.label("span");
    drop(profiler.span(label));
    Child::fork(|| {
        (0..10_000).for_each(|_| drop(profiler.span_with(label, profiler.label("in the child"))));
        assert_refused(profiler.finish(), ErrorKind::Forked, &["run.pmprof"]);
        let own = Recording::start("page-faults");
        drop(own.profiler.span(own.profiler.label("own")));
        assert_eq!(own.spans().len(), 1);
    })
    .run();
    drop(profiler.span(label));
    let spans = recording.spans();
    assert!(
        spans.len() == 2 && spans.iter().all(|span| span.own[0].is_some()),
        "{spans:?}"
    );
}
