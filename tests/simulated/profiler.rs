//! The profiler's cost, and how well it is taken out.

use pmcount::{Counter, Fence, Profiler};
use simulator::Disturbance::{
    ContextSwitch, Interrupt, LosePmu, MoveRegisters, Overflow, ReturnPmu,
};
use simulator::{Machine, guest};
use support::recording::{Recording, Spanned};
use support::span_accuracy::{KnownSpans, assert_accurate};
use support::{Test, trial};

use super::cost::allocations;
use super::workload::{in_forked_child, nops};

const SUBTRACTING: &str = "instructions-minus-irqs:u";

fn spans_of(recording: &Recording) -> Vec<Spanned> {
    guest::unobserved(|| recording.spans())
}

#[inline(never)]
fn empty_spans(profiler: &Profiler, label: pmcount::Label, spans: u32) {
    (0..spans).for_each(|_| drop(profiler.span(label)));
}

fn a_span_is_short_and_pure() {
    let recording = Recording::start(SUBTRACTING);
    let label = recording.profiler.label("span");
    empty_spans(&recording.profiler, label, 1);
    let before = allocations();
    let [few, many] =
        [10, 30].map(|spans| guest::tally_of(|| empty_spans(&recording.profiler, label, spans)).1);
    let twenty = many.since(few);
    assert!(twenty.instructions <= 20 * 100, "{twenty:?}");
    assert_eq!(
        (
            many.syscalls,
            many.locked,
            twenty.rdpmc,
            allocations() - before
        ),
        (0, 0, 20 * 4, 0)
    );
}

fn is_accurate_and_repeats_under_any_disturbance(events: &str) {
    let recording = Recording::start(events);
    let known = KnownSpans::new(&recording.profiler);
    known.record(&recording.profiler);
    for disturbances in [
        &[][..],
        &[Interrupt],
        &[Interrupt, ContextSwitch, MoveRegisters, Overflow],
    ] {
        guest::disturb_randomly(60 * disturbances.len().max(1) as u64, disturbances);
        known.record(&recording.profiler);
        known.record(&recording.profiler);
        guest::calm();
    }
    let spans = spans_of(&recording);
    assert_accurate(&spans);
    let instructions: Vec<_> = spans.iter().map(|span| span.own[0]).collect();
    assert!(
        instructions[7..]
            .chunks(7)
            .all(|run| run == &instructions[7..14]),
        "{instructions:?}"
    );
}

/// The padding is not stepped, and moves the flush through the known spans' records.
fn a_flush_leaves_no_trace() {
    const WORDS_IN_A_BUFFER: u32 = 8_102;
    let mut seen = Vec::new();
    for padding_words in (WORDS_IN_A_BUFFER - 40..WORDS_IN_A_BUFFER - 4).step_by(5) {
        let recording =
            Recording::with_builder(Counter::builder("instructions").fence(Fence::Lfence));
        let profiler = &recording.profiler;
        let (known, pad) = (KnownSpans::new(profiler), profiler.label("pad"));
        drop(profiler.span(pad));
        // A span takes four words, or five with an argument.
        let with_argument = padding_words % 4;
        guest::unobserved(|| {
            empty_spans(profiler, pad, padding_words / 4 - with_argument);
            (0..with_argument).for_each(|_| drop(profiler.span_with(pad, 0)));
        });
        let ((), ran) = guest::tally_of(|| known.record(profiler));
        guest::unobserved(|| {
            let spans = recording.spans();
            seen.push((ran.syscalls > 0, spans[spans.len() - 7..].to_vec()));
            drop(recording);
        });
    }
    let flushed = seen.iter().filter(|(has_flushed, _)| *has_flushed).count();
    assert!((5..seen.len()).contains(&flushed), "{flushed} runs flushed");
    assert_accurate(&seen[0].1);
    seen.iter()
        .for_each(|(_, spans)| assert_eq!(spans, &seen[0].1));
}

fn making_a_label_is_left_out() {
    let recording = Recording::start(SUBTRACTING);
    let profiler = &recording.profiler;
    let outer = profiler.label("outer");
    for text in [
        "new",
        "new",
        "a much longer text, which takes longer to hash and to copy",
    ] {
        let _span = profiler.span(outer);
        let _ = profiler.label(text);
    }
    let own: Vec<_> = spans_of(&recording)
        .iter()
        .map(|span| span.own[0].unwrap())
        .collect();
    assert!(
        own[1] <= 10 && own[1] == own[2] && own[0].abs_diff(own[1]) <= 3,
        "{own:?}"
    );
}

fn uncounted_work_is_left_out() {
    #[inline(never)]
    fn span_of_uncounted(profiler: &Profiler, label: pmcount::Label, work: fn()) {
        let _span = profiler.span(label);
        profiler.uncounted(work);
    }

    let recording = Recording::start(SUBTRACTING);
    let label = recording.profiler.label("outer");
    for work in [nops::<0> as fn(), nops::<500>] {
        span_of_uncounted(&recording.profiler, label, work);
    }
    let own: Vec<_> = spans_of(&recording)
        .iter()
        .map(|span| span.own[0].unwrap())
        .collect();
    assert!(own[0] < 500 && own[0] == own[1], "{own:?}");
}

/// The read of a lone event fails in assembly, which must still reach the code that records it.
fn a_span_of_one_event_outlasts_a_loss_and_a_fork() {
    let recording = Recording::start(SUBTRACTING);
    let (profiler, label) = (&recording.profiler, recording.profiler.label("span"));
    let lose = || guest::disturb_now(&[LosePmu, ReturnPmu]);
    empty_spans(profiler, label, 1);
    lose();
    empty_spans(profiler, label, 2);
    let span = profiler.span(label);
    lose();
    drop(span);
    let status = in_forked_child(|| empty_spans(profiler, label, 2));
    assert!(status.success(), "{status}");
    empty_spans(profiler, label, 1);
    let spans = spans_of(&recording);
    let has_value = Vec::from_iter(spans.iter().map(|span| span.total[0].is_some()));
    assert_eq!(has_value, [true, false, true, false, true]);
}

fn a_lost_counter_marks_only_its_spans() {
    let recording = Recording::start("instructions,wall-time");
    let profiler = &recording.profiler;
    let outer = profiler.span(profiler.label("outer"));
    for disturbances in [&[][..], &[LosePmu, ReturnPmu], &[], &[]] {
        let _span = profiler.span(profiler.label("inner"));
        guest::disturb_now(disturbances);
        nops::<10>();
    }
    drop(outer);
    let spans = spans_of(&recording);
    let has_value = |event: usize| {
        spans
            .iter()
            .map(|span| span.total[event].is_some())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (has_value(0), has_value(1)),
        (vec![true, false, true, true, false], vec![true; 5])
    );
    assert_eq!(
        guest::unobserved(|| recording.summary())
            .get("inner")
            .unwrap()
            .lost(),
        1
    );
}

fn threads_have_their_own_counters() {
    let recording = Recording::start(SUBTRACTING);
    let known = KnownSpans::new(&recording.profiler);
    std::thread::scope(|scope| {
        (0..3).for_each(|_| drop(scope.spawn(|| known.record(&recording.profiler))))
    });
    let spans = spans_of(&recording);
    assert_eq!(spans.len(), 21);
    assert_accurate(&spans);
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    let repeats = |name, machine, events| {
        trial(name, machine, move || {
            is_accurate_and_repeats_under_any_disturbance(events)
        })
    };
    let trials = [
        trial(
            "a_span_is_short_and_pure",
            intel(),
            a_span_is_short_and_pure,
        ),
        repeats("repeats::intel", intel(), SUBTRACTING),
        repeats("repeats::amd", amd(), SUBTRACTING),
        repeats(
            "repeats::mixed",
            amd(),
            "instructions-minus-irqs:u,page-faults,branches,wall-time",
        ),
        repeats(
            "repeats::through_the_kernel",
            amd().user_reads(false),
            SUBTRACTING,
        ),
        trial("a_flush_leaves_no_trace", amd(), a_flush_leaves_no_trace),
        trial(
            "making_a_label_is_left_out",
            intel(),
            making_a_label_is_left_out,
        ),
        trial(
            "uncounted_work_is_left_out",
            intel(),
            uncounted_work_is_left_out,
        ),
        trial(
            "a_lost_counter_marks_only_its_spans",
            intel(),
            a_lost_counter_marks_only_its_spans,
        ),
        trial(
            "a_span_of_one_event_outlasts_a_loss_and_a_fork",
            intel(),
            a_span_of_one_event_outlasts_a_loss_and_a_fork,
        ),
        trial(
            "threads_have_their_own_counters",
            amd().randomly(90, Interrupt),
            threads_have_their_own_counters,
        ),
    ];
    trials.map(Test::release_only).into()
}
