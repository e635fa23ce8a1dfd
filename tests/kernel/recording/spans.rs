//! What one thread's spans come to.

use std::panic::{self, AssertUnwindSafe};

use pmcount::{Counter, Label, Profiler, Unit};
use support::assembly::spin;
use support::pages::FreshPages;
use support::process;
use support::recording::Recording;
use support::span_accuracy::{KnownSpans, assert_accurate};
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        faults_go_to_the_innermost_span,
        recursion_counts_once,
        flushes_add_no_faults,
        arguments_are_numbers_or_labels,
        a_panic_ends_its_spans,
        spans_may_end_in_any_order,
        another_profilers_labels_do_no_harm,
        labels_are_left_out_of_every_profilers_spans,
        open_spans_are_unfinished_and_later_ones_ignored,
        the_header_describes_the_events,
        memory_stays_bounded,
        stepped_spans_are_accurate_and_repeat: X86 + Release,
        stepping_stops_between_spans_and_at_the_limit: X86,
        a_disabled_span_costs_two_branches: X86 + Release,
        instruction_spans_are_accurate: Pmu + Assembly + Release,
    ]
}

fn faults_go_to_the_innermost_span() {
    let recording = Recording::start("page-faults,wall-time,task-clock");
    let (profiler, mut pages) = (&recording.profiler, FreshPages::new(111));
    {
        let _outer = profiler.span(profiler.label("outer"));
        pages.touch(1);
        let inner = profiler.span(profiler.label("inner"));
        pages.touch(100);
        drop(inner);
        pages.touch(10);
    }
    let spans = recording.spans();
    let faults: Vec<_> = spans
        .iter()
        .map(|span| (&span.label[..], span.own[0], span.total[0]))
        .collect();
    assert_eq!(
        faults,
        [
            ("inner", Some(100), Some(100)),
            ("outer", Some(11), Some(111))
        ]
    );
    assert!(
        spans
            .iter()
            .all(|span| span.own[1] > Some(0) && span.own[2] > Some(0))
    );
}

fn recursion_counts_once() {
    fn descend(profiler: &Profiler, label: Label, pages: &mut FreshPages, depth: u32) {
        let _span = profiler.span(label);
        pages.touch(2);
        if depth > 1 {
            descend(profiler, label, pages, depth - 1);
        }
    }
    let recording = Recording::start("page-faults");
    descend(
        &recording.profiler,
        recording.profiler.label("fib"),
        &mut FreshPages::new(10),
        5,
    );
    let summary = recording.summary();
    let fib = summary.get("fib").unwrap();
    assert_eq!(
        (
            fib.calls(),
            fib.self_amounts()[0].value(),
            fib.total_amounts()[0].value()
        ),
        (5, Some(10), Some(10))
    );
}

fn flushes_add_no_faults() {
    let recording = Recording::start("page-faults");
    let profiler = &recording.profiler;
    let outer = profiler.span(profiler.label("outer"));
    for key in 0..20_000 {
        let _span =
            profiler.span_with(profiler.label("inner"), profiler.label(["a", "b"][key % 2]));
    }
    drop(outer);
    let summary = recording.summary();
    assert_eq!(summary.get("inner").unwrap().calls(), 20_000);
    assert_eq!(
        summary.get("outer").unwrap().total_amounts()[0].value(),
        Some(0)
    );
}

fn arguments_are_numbers_or_labels() {
    let recording = Recording::start("wall-time");
    let profiler = &recording.profiler;
    let query = profiler.label("query");
    assert_eq!(query, profiler.label("query"));
    drop(profiler.span(query));
    drop(profiler.span_with(query, u64::MAX));
    drop(profiler.span_with(query, profiler.label("a\0\n\"é")));
    let arguments: Vec<_> = recording
        .spans()
        .into_iter()
        .map(|span| span.argument)
        .collect();
    assert_eq!(
        arguments,
        [
            None,
            Some(u64::MAX.to_string()),
            Some("a\0\n\"é".to_owned())
        ]
    );
}

fn a_panic_ends_its_spans() {
    let recording = Recording::start("wall-time");
    let profiler = &recording.profiler;
    let fails = || {
        let _span = profiler.span(profiler.label("fails"));
        panic::resume_unwind(Box::new(()))
    };
    assert!(panic::catch_unwind(AssertUnwindSafe(fails)).is_err());
    drop(profiler.span(profiler.label("after")));
    let spans = recording.spans();
    assert!(
        spans.len() == 2
            && spans
                .iter()
                .all(|span| span.is_finished && span.own == span.total),
        "{spans:?}"
    );
}

fn spans_may_end_in_any_order() {
    let recording = Recording::start("page-faults");
    let (profiler, mut pages) = (&recording.profiler, FreshPages::new(111));
    let label = profiler.label("same");
    let first = profiler.span_with(label, 1);
    pages.touch(1);
    let second = profiler.span_with(label, 2);
    pages.touch(10);
    // Enough for flushes to come between the first span's two records.
    (0..5_000).for_each(|_| drop(profiler.span(profiler.label("filler"))));
    drop(first);
    pages.touch(100);
    drop(second);
    let spans = recording.spans();
    let faults: Vec<_> = spans[5_000..]
        .iter()
        .map(|span| (span.argument.as_deref(), span.own[0], span.total[0]))
        .collect();
    assert_eq!(
        faults,
        [
            (Some("1"), Some(1), Some(11)),
            (Some("2"), Some(110), Some(110))
        ]
    );
    assert_eq!(
        recording.summary().get("same").unwrap().total_amounts()[0].value(),
        Some(111)
    );
}

fn another_profilers_labels_do_no_harm() {
    let (ours, theirs) = (
        Recording::start("wall-time"),
        Recording::start("page-faults"),
    );
    let (own, foreign) = (ours.profiler.label("own"), theirs.profiler.label("foreign"));
    for label in [foreign, Profiler::disabled().label("off")] {
        let _theirs = theirs.profiler.span(foreign);
        drop(ours.profiler.span(label));
        drop(ours.profiler.span_with(own, label));
        drop(ours.profiler.span_with(label, 3));
    }
    let seen: Vec<_> = ours
        .spans()
        .into_iter()
        .map(|span| format!("{} {:?}", span.label, span.argument))
        .collect();
    let expected = [
        "(unknown label) None",
        "own Some(\"(unknown label)\")",
        "(unknown label) Some(\"3\")",
    ];
    assert_eq!(seen, [expected, expected].concat());
    assert_eq!(theirs.summary().get("foreign").unwrap().calls(), 2);
}

fn labels_are_left_out_of_every_profilers_spans() {
    let recordings = ["page-faults"; 2].map(Recording::start);
    let profilers = recordings.each_ref().map(|recording| &recording.profiler);
    // Storing one takes 256 fresh pages.
    let texts = ["a", "b", "c", "d"].map(|letter| letter.repeat(1 << 20));
    let open = |at: usize| profilers[at].span(profilers[at].label("span"));
    let warm_up = Recording::start("page-faults");
    drop(warm_up.profiler.span(warm_up.profiler.label("span")));

    let first = open(0);
    let _ = profilers[1].label(&texts[0]);
    // This also starts the thread's second recorder, whose buffer takes 16 pages.
    let second = open(1);
    let _ = (profilers[0].label(&texts[1]), profilers[1].label(&texts[2]));
    drop(second);
    let _ = profilers[0].label(&texts[3]);
    drop(first);
    for recording in &recordings {
        let faults = recording.spans()[0].own[0].unwrap();
        assert!(faults < 10, "{faults}");
    }
}

fn open_spans_are_unfinished_and_later_ones_ignored() {
    let recording = Recording::start("wall-time");
    let profiler = &recording.profiler;
    let label = profiler.label("span");
    let open = profiler.span(label);
    drop(profiler.span(label));
    let spans = recording.spans();
    assert_eq!([spans[0].is_finished, spans[1].is_finished], [true, false]);
    assert_eq!(spans[1].total, [None]);
    (0..10_000).for_each(|_| drop(profiler.span(label)));
    drop(open);
    assert_eq!(recording.spans(), spans);
}

fn the_header_describes_the_events() {
    let builder =
        Counter::builder("wall-time,faults,page-faults").optional("r01cb:h,cgroup-switches");
    let profile = Recording::with_builder(builder).finish();
    let events: Vec<_> = profile
        .events()
        .iter()
        .map(|event| (event.name(), event.unit()))
        .collect();
    assert_eq!(
        events[..2],
        [
            ("wall-time", Unit::Nanoseconds),
            ("page-faults:u", Unit::Count)
        ]
    );
    assert_eq!(
        events.len() + profile.caveats().len(),
        4,
        "each optional event is there or explained"
    );
    assert!(profile.events()[1].path().starts_with("read(2)") && !profile.cpu().is_empty());
    assert_eq!(profile.process_id(), std::process::id());
}

fn memory_stays_bounded() {
    let profiler = Profiler::create("/dev/null", "wall-time").unwrap();
    let label = profiler.label("span");
    let record = |spans| (0..spans).for_each(|key| drop(profiler.span_with(label, key)));
    record(10_000);
    let before = process::mapped_pages();
    record(2_000_000);
    assert_eq!(process::mapped_pages(), before);
    profiler.finish().unwrap();
}

fn stepped_spans_are_accurate_and_repeat() {
    let recording = Recording::start("instructions-stepped:u");
    let known = KnownSpans::new(&recording.profiler);
    (0..3).for_each(|_| known.record(&recording.profiler));
    let spans = recording.spans();
    assert_accurate(&spans);
    assert_eq!(spans[7..14], spans[14..]);
}

fn stepping_stops_between_spans_and_at_the_limit() {
    let recording =
        Recording::with_builder(Counter::builder("instructions-stepped:u").step_limit(500));
    // The limit is less than the thread's calibration takes.
    let profiler = &recording.profiler;
    for turns in [10, 500_000_000, 10] {
        let span = profiler.span(profiler.label("span"));
        spin(turns);
        drop(span);
        spin(500_000_000);
    }
    let has_value: Vec<_> = recording
        .spans()
        .iter()
        .map(|span| span.own[0].is_some())
        .collect();
    assert_eq!(has_value, [true, false, true]);
    assert_eq!(recording.summary().get("span").unwrap().lost(), 1);
}

fn a_disabled_span_costs_two_branches() {
    let profiler = std::hint::black_box(Profiler::disabled());
    let label = profiler.label("off");
    let stepper = Counter::builder("instructions-stepped:u").reader().unwrap();
    let ((), count) = stepper.measure(|| {
        let _span = profiler.span(label);
        support::assembly::nops::<1>();
    });
    support::assert_within(count, 1..=12);
    assert!(!profiler.is_enabled() && profiler.finish().is_ok());
}

/// Interrupts and page faults can add to any one span, so this takes each one's least.
fn instruction_spans_are_accurate() {
    let recording = Recording::start("instructions,wall-time");
    let known = KnownSpans::new(&recording.profiler);
    (0..1_000).for_each(|_| known.record(&recording.profiler));
    let spans = recording.spans();
    let least = |position| {
        spans
            .iter()
            .skip(position)
            .step_by(7)
            .min_by_key(|span| span.own[0].unwrap_or(u64::MAX))
    };
    assert_accurate(&(0..7).filter_map(least).cloned().collect::<Vec<_>>());
}
