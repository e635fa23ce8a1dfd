//! Spans of the translated events, and choosing a profile's events.

use std::{env, panic, thread};

use pmcount::profile::Profile;
use pmcount::{Counter, ErrorKind, Label, Missing, Profiler};
use support::assembly::{nops, spin, spin_instructions};
use support::recording::Recording;
use support::span_accuracy::{KnownSpans, assert_accurate};
use support::{Test, tests};
use support::{assert_refused, process, value};

pub fn tests() -> Vec<Test> {
    tests![
        spans_are_exact_alone_and_together: Translator + Release,
        spans_equal_the_stepped_ones: Translator + Release,
        flushes_and_labels_add_nothing: Translator + Release,
        another_profilers_label_costs_what_its_own_does: Translator,
        uncounted_work_is_charged_to_no_span: Translator,
    spans_inside_uncounted_work_change_no_count: Translator,
    spans_go_on_after_uncounted_work_panics_or_finishes: Translator,
    each_thread_has_its_own_counts: Translator + SeccompFilters,
        translation_ends_with_the_last_open_span: Translator,
        spans_work_inside_a_measured_region: Translator + Release,
        a_profiler_does_not_inherit,
        first_of_chooses_for_all_threads: NoPmu + SeccompFilters,
        the_variable_takes_the_events_that_go_together: Translator + NoPmu,
    ]
}

const INSTRUCTIONS: &str = "instructions-translated:u";
const BRANCHES: &str = "branches-translated:u";
const BOTH: &str = "instructions-translated:u,branches-translated:u";

#[inline(never)]
fn span_of_nops<const N: usize>(profiler: &Profiler, label: Label) {
    let span = profiler.span(label);
    nops::<N>();
    drop(span);
    // As a tail call, the drop would have this function's epilogue inside the span.
    std::hint::black_box(());
}

#[inline(never)]
fn span_of_spin(profiler: &Profiler, label: Label, turns: u64) {
    let _span = profiler.span(label);
    spin(turns);
}

fn own_counts(recording: &Recording) -> Vec<Vec<u64>> {
    let spans = recording.spans().into_iter();
    spans
        .map(|span| span.own.into_iter().map(Option::unwrap).collect())
        .collect()
}

fn spans_are_exact_alone_and_together() {
    for (events, empty, hundred) in [
        (INSTRUCTIONS, &[0][..], &[100][..]),
        (BRANCHES, &[0], &[0]),
        (BOTH, &[0, 0], &[100, 0]),
    ] {
        let recording = Recording::start(events);
        let (profiler, label) = (&recording.profiler, recording.profiler.label("span"));
        for is_nested in [false, true] {
            let _outer = is_nested.then(|| profiler.span(label));
            span_of_nops::<0>(profiler, label);
            span_of_nops::<100>(profiler, label);
        }
        assert_eq!(
            own_counts(&recording)[..4],
            [empty, hundred, empty, hundred],
            "{events}"
        );
    }
}

fn spans_equal_the_stepped_ones() {
    let [translated, stepped] = [INSTRUCTIONS, "instructions-stepped:u"].map(|event| {
        let recording = Recording::start(event);
        let known = KnownSpans::new(&recording.profiler);
        (0..2).for_each(|_| known.record(&recording.profiler));
        recording.spans()
    });
    assert_accurate(&translated);
    assert_eq!(translated, stepped);
}

fn another_profilers_label_costs_what_its_own_does() {
    let [ours, theirs] = [INSTRUCTIONS; 2].map(Recording::start);
    let label = ours.profiler.label("span");
    for is_inside_theirs in [false, true] {
        let _theirs = is_inside_theirs.then(|| theirs.profiler.span(theirs.profiler.label("span")));
        for maker in [&ours.profiler, &theirs.profiler] {
            let _span = ours.profiler.span(label);
            let _ = maker.label("new");
        }
    }
    let counts = own_counts(&ours);
    assert_eq!(counts, vec![counts[0].clone(); 4]);
    assert_eq!(own_counts(&theirs).len(), 1);
}

fn flushes_and_labels_add_nothing() {
    for events in [INSTRUCTIONS, BOTH] {
        let recording = Recording::start(events);
        let profiler = &recording.profiler;
        let (outer, inner) = (profiler.label("outer"), profiler.label("inner"));
        // Each name is new, and the spans fill the buffer several times.
        for name in (1..=300).map(|length| "x".repeat(length)) {
            let _span = profiler.span(outer);
            (0..30).for_each(|_| span_of_nops::<3>(profiler, inner));
            let _ = profiler.label(&name);
        }
        let counts = own_counts(&recording);
        assert_eq!((counts.len(), counts[0][0]), (300 * 31, 3));
        assert!(
            counts.chunks(31).all(|round| *round == counts[..31]),
            "{events}"
        );
    }
}

#[inline(never)]
fn span_of_uncounted(profiler: &Profiler, label: Label, work: &mut dyn FnMut()) {
    let _span = profiler.span(label);
    profiler.uncounted(work);
}

fn uncounted_work_is_charged_to_no_span() {
    for events in [INSTRUCTIONS, BOTH, "instructions-stepped:u"] {
        let recording = Recording::start(events);
        let (profiler, label) = (&recording.profiler, recording.profiler.label("span"));
        for turns in [1, 1_000] {
            span_of_uncounted(profiler, label, &mut || spin(turns));
        }
        let counts = own_counts(&recording);
        assert_eq!(counts[0], counts[1], "{events}");
        let most = if cfg!(debug_assertions) { 400 } else { 50 };
        assert!((1..most).contains(&counts[0][0]), "{events}: {counts:?}");
    }
    assert_eq!(Profiler::disabled().uncounted(|| 7), 7);
}

fn spans_inside_uncounted_work_change_no_count() {
    let [ours, theirs, unstarted] = [INSTRUCTIONS; 3].map(Recording::start);
    let (profiler, label) = (&ours.profiler, ours.profiler.label("span"));
    let their_label = theirs.profiler.label("span");
    for turns in [1, 100_000] {
        let mut outer = Some((theirs.profiler.span(their_label), profiler.span(label)));
        span_of_uncounted(profiler, label, &mut || {
            spin(turns);
            span_of_spin(profiler, profiler.label("ignored"), turns);
            span_of_spin(&unstarted.profiler, label, turns);
            profiler.uncounted(|| drop(outer.take()));
            spin(turns);
        });
    }
    let counts = own_counts(&ours);
    assert_eq!(counts.len(), 4);
    assert!(counts.iter().all(|own| own[0] < 10_000), "{counts:?}");
    let counts = own_counts(&theirs);
    assert!(counts.len() == 2 && counts[1][0] < 10_000, "{counts:?}");
    assert_eq!(unstarted.spans(), []);
}

fn spans_go_on_after_uncounted_work_panics_or_finishes() {
    let recording = Recording::start(INSTRUCTIONS);
    let (profiler, label) = (&recording.profiler, recording.profiler.label("span"));
    span_of_spin(profiler, label, 1_000);
    let mut fail = || {
        spin(10_000_000);
        panic::resume_unwind(Box::new(7))
    };
    let failing = panic::AssertUnwindSafe(|| span_of_uncounted(profiler, label, &mut fail));
    assert_eq!(
        panic::catch_unwind(failing).unwrap_err().downcast_ref(),
        Some(&7)
    );
    span_of_spin(profiler, label, 1_000);
    span_of_uncounted(profiler, label, &mut || profiler.finish().unwrap());

    let own: Vec<_> = recording.spans().iter().map(|span| span.own[0]).collect();
    assert!(own[0] > Some(1_000) && own[0] == own[2], "{own:?}");
    assert!(own[1].unwrap() < 10_000_000 && own[3].is_none(), "{own:?}");
    let reader = Counter::builder(INSTRUCTIONS).reader().unwrap();
    assert_eq!(
        reader.since(reader.read()).missing(),
        Some(Missing::NotTranslating)
    );
}

fn each_thread_has_its_own_counts() {
    process::deny_syscall(libc::SYS_perf_event_open, libc::EPERM);
    let recording = Recording::start(BOTH);
    let (profiler, label) = (&recording.profiler, recording.profiler.label("span"));
    thread::scope(|scope| {
        for millions in 0..8 {
            scope.spawn(move || span_of_spin(profiler, label, 1 + millions * 1_000_000));
        }
    });
    let mut counts = own_counts(&recording);
    counts.sort();
    let more = counts
        .iter()
        .map(|it| (it[0] - counts[0][0], it[1] - counts[0][1]));
    let turns = (0..8).map(|millions| millions * 1_000_000);
    assert!(
        more.eq(turns.map(|turns| (spin_instructions(turns), turns))),
        "{counts:?}"
    );
}

fn translation_ends_with_the_last_open_span() {
    let recording = Recording::start(INSTRUCTIONS);
    let (profiler, label) = (&recording.profiler, recording.profiler.label("span"));
    let reader = Counter::builder(INSTRUCTIONS).reader().unwrap();
    let missing = || reader.since(reader.read()).missing();
    let (first, second) = (profiler.span(label), profiler.span(label));
    drop(first);
    assert_eq!(missing(), None);
    drop(second);
    assert_eq!(missing(), Some(Missing::NotTranslating));
    assert_eq!(own_counts(&recording).len(), 2);
}

fn spans_work_inside_a_measured_region() {
    let recording = Recording::start(BOTH);
    let (profiler, label) = (&recording.profiler, recording.profiler.label("span"));
    let reader = Counter::builder(INSTRUCTIONS).reader().unwrap();
    // The first starts the thread's recorder, which takes many thousands of instructions.
    let counts = [(); 3].map(|()| value(reader.measure(|| span_of_nops::<100>(profiler, label)).1));
    assert!(counts[1] > 100 && counts[1] == counts[2], "{counts:?}");
    assert!(counts[0] < counts[1] + 500, "{counts:?}");
    assert_eq!(own_counts(&recording), [[100, 0]; 3]);
}

fn a_profiler_does_not_inherit() {
    let builder = Counter::builder(INSTRUCTIONS).inherit(true);
    let profiler = Profiler::with_builder("/dev/null", builder);
    assert_refused(profiler, ErrorKind::Conflict, &["each thread", "inherit"]);
}

fn event_names(profile: &Profile) -> Vec<&str> {
    profile.events().iter().map(|event| event.name()).collect()
}

fn first_of_chooses_for_all_threads() {
    let recording = Recording::with_builder(Counter::first_of("cycles,page-faults,wall-time"));
    let (profiler, label) = (&recording.profiler, recording.profiler.label("span"));
    span_of_nops::<0>(profiler, label);
    // A thread that chose anew would now record times under the name of page faults.
    process::deny_syscall(libc::SYS_perf_event_open, libc::EPERM);
    thread::scope(|scope| _ = scope.spawn(|| span_of_nops::<0>(profiler, label)));
    let has_value = Vec::from_iter(recording.spans().iter().map(|span| span.own[0].is_some()));
    assert!(
        has_value == [true, false] || has_value == [false, true],
        "{has_value:?}"
    );
    let profile = recording.finish();
    assert_eq!(event_names(&profile), ["page-faults:u"]);
    assert!(matches!(profile.caveats(), [reason] if reason.contains("`cycles:u`")));
}

fn the_variable_takes_the_events_that_go_together() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.pmprof");
    let open = |events: &str| {
        // SAFETY: this process has one thread.
        unsafe {
            env::set_var("PMCOUNT_PROFILE", &path);
            env::set_var("PMCOUNT_EVENT", events);
        }
        Profiler::from_env()
    };
    let cases: [(&str, &[&str], &[&str]); 6] = [
        ("", &["wall-time"], &[]),
        ("faults, Wall-Time", &["page-faults:u", "wall-time"], &[]),
        (
            "instructions-minus-irqs:u,instructions-translated:u",
            &[INSTRUCTIONS],
            &["no PMU"],
        ),
        (
            "cycles,faults,wall-time",
            &["page-faults:u", "wall-time"],
            &["`cycles:u`"],
        ),
        (
            "instructions-translated,wall-time,branches-translated",
            &[INSTRUCTIONS, BRANCHES],
            &["`wall-time` is left out"],
        ),
        (
            "wall-time,instructions-translated",
            &["wall-time"],
            &["measure the translator"],
        ),
    ];
    for (events, names, reasons) in cases {
        open(events).unwrap().finish().unwrap();
        let profile = Profile::open(&path).unwrap();
        assert_eq!(event_names(&profile), names);
        assert_eq!(profile.caveats().len(), reasons.len(), "{events}");
        for (caveat, words) in profile.caveats().iter().zip(reasons) {
            assert!(caveat.contains(words), "{caveat}");
        }
    }
    let words = ["`cycles:u`", "`branches:u`", "PMCOUNT_EVENT"];
    assert_refused(open("cycles,branches"), ErrorKind::NoPmu, &words);
    assert_refused(
        open("faults,cycels"),
        ErrorKind::UnknownEvent,
        &["PMCOUNT_EVENT"],
    );
}
