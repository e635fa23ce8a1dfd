//! The `tracing` layer, through the profiles that it writes.

use std::hint::black_box;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};
use std::{fmt, panic, thread};

use pmcount::Profiler;
use pmcount::profile::{ArgumentValue, Profile, RecordKind};
use pmcount::tracing::{layer, layer_with};
use support::needs::Need;
use support::{Test, host_trial, tests};
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::with_default;
use tracing::{Dispatch, Instrument, debug_span, dispatcher, info_span};
use tracing_subscriber::filter::{Targets, dynamic_filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, layer, registry};

const STEPPED: &str = "instructions-stepped:u";

pub fn tests() -> Vec<Test> {
    let mut tests = tests![
        names_are_labels_and_keys_are_arguments,
        a_key_can_be_recorded_later,
        a_late_key_arrives_wherever_flushes_fall,
        a_key_that_comes_too_late_changes_no_other_span,
        spans_are_entered_again_and_exited_in_any_order,
        panics_and_odd_keys_do_no_harm,
        filters_choose_for_their_own_layer_only,
        asking_what_is_enabled_hides_no_span,
        two_layers_keep_their_own_arguments,
        a_disabled_profiler_enables_nothing_and_hides_nothing,
        events_stay_disabled,
        a_future_counts_only_while_it_is_polled: X86 + Release,
    ];
    // It prints the figures of the manual, which an isolated test may not.
    let costs = host_trial("what_stays_in_the_counts", what_stays_in_the_counts);
    tests.push(costs.needing(Need::X86).release_only());
    tests
}

/// A span's end.
#[derive(Debug, PartialEq)]
struct Ended {
    /// The label and any argument, after a dot for each span that was open at its beginning.
    text: String,
    thread: usize,
    own: u64,
}

fn profile(event: &str, program: impl FnOnce(&Profiler)) -> Vec<Ended> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let profiler = Profiler::create(file.path(), event).unwrap();
    program(&profiler);
    profiler.finish().unwrap();
    let (mut profile, mut spans) = (Profile::open(file.path()).unwrap(), Vec::new());
    while let Some(record) = profile.next_record().unwrap() {
        assert_ne!(record.kind(), RecordKind::Unfinished);
        if record.kind() == RecordKind::End {
            let argument = match record.argument() {
                Some(ArgumentValue::Number(number)) => format!(" #{number}"),
                Some(text) => format!(" {text}"),
                None => String::new(),
            };
            spans.push(Ended {
                text: format!("{}{}{argument}", ".".repeat(record.depth()), record.label()),
                thread: record.thread(),
                own: record.self_amounts()[0].value().unwrap(),
            });
        }
    }
    assert_eq!(profile.warnings(), []);
    spans
}

fn traced(event: &str, program: impl FnOnce()) -> Vec<Ended> {
    profile(event, |profiler| {
        with_default(registry().with(layer(profiler)), program)
    })
}

fn texts(spans: Vec<Ended>) -> Vec<String> {
    spans.into_iter().map(|span| span.text).collect()
}

fn spans_of(program: impl FnOnce()) -> Vec<String> {
    texts(traced("wall-time", program))
}

/// Another layer, which counts the spans and events that it is given.
#[derive(Clone, Default)]
struct Witness(Arc<AtomicUsize>);

impl Witness {
    fn seen(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl<S: tracing::Subscriber> Layer<S> for Witness {
    fn on_enter(&self, _: &tracing::Id, _: layer::Context<'_, S>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn on_event(&self, _: &tracing::Event<'_>, _: layer::Context<'_, S>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

fn names_are_labels_and_keys_are_arguments() {
    let spans = spans_of(|| {
        let _outer = info_span!("outer", other = 1).entered();
        info_span!("never entered");
        info_span!("a", key = 7).in_scope(|| ());
        info_span!("a", key = u64::MAX, other = "x").in_scope(|| ());
        info_span!("a", key = 8_u128).in_scope(|| ());
        info_span!("a", key = -7).in_scope(|| ());
        info_span!("b", key = "main").in_scope(|| ());
        info_span!("b", key = ?Some(true)).in_scope(|| ());
        info_span!("b", key = "é".repeat(1 << 20)).in_scope(|| ());
    });
    let (greatest, cut) = (
        format!(".a #{}", u64::MAX),
        format!(".b {}", "é".repeat(1024)),
    );
    assert_eq!(
        spans,
        [
            ".a #7",
            &greatest,
            ".a #8",
            ".a -7",
            ".b main",
            ".b Some(true)",
            &cut,
            "outer"
        ]
    );
}

fn a_key_can_be_recorded_later() {
    let spans = spans_of(|| {
        let span = info_span!("query", key = Empty, other = Empty);
        span.in_scope(|| ());
        span.record("key", 1).in_scope(|| ());
        span.record("other", 2).in_scope(|| ());
        span.in_scope(|| {
            info_span!("child", key = 3).in_scope(|| _ = span.record("key", "within"));
        });
        span.in_scope(|| ());
    });
    let expected = [
        "query (not recorded)",
        "query #1",
        "query #1",
        ".child #3",
        "query within",
        "query within",
    ];
    assert_eq!(spans, expected);
}

fn a_late_key_arrives_wherever_flushes_fall() {
    let spans = spans_of(|| {
        for key in 0..400_u64 {
            let span = info_span!("query", key = Empty).entered();
            (0..key).for_each(|key| info_span!("child", key).in_scope(|| ()));
            span.record("key", key);
        }
    });
    let expected = (0..400).flat_map(|key| {
        (0..key)
            .map(|key| format!(".child #{key}"))
            .chain([format!("query #{key}")])
    });
    assert!(spans.into_iter().eq(expected));
}

fn a_key_that_comes_too_late_changes_no_other_span() {
    let mut spans = spans_of(|| {
        let span = info_span!("query", key = Empty).entered();
        (0..10_000).for_each(|_| info_span!("child", key = Empty).in_scope(|| ()));
        span.record("key", 1);
    });
    spans.dedup();
    assert_eq!(spans, [".child (not recorded)", "query (not recorded)"]);
}

fn spans_are_entered_again_and_exited_in_any_order() {
    let spans = spans_of(|| {
        let (a, b) = (info_span!("a"), info_span!("b"));
        a.in_scope(|| b.in_scope(|| a.in_scope(|| ())));
        let (first, second) = (a.enter(), b.enter());
        drop(first);
        info_span!("c").in_scope(|| ());
        drop(second);
    });
    assert_eq!(spans, ["..a", ".b", "a", "a", ".c", ".b"]);
}

fn panics_and_odd_keys_do_no_harm() {
    struct Key(fn() -> fmt::Result);
    impl fmt::Debug for Key {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("odd").and_then(|()| self.0())
        }
    }
    fn unwind() -> fmt::Result {
        panic::resume_unwind(Box::new(()))
    }
    let spans = spans_of(|| {
        let _outer = info_span!("outer").entered();
        assert!(panic::catch_unwind(|| info_span!("body").in_scope(unwind)).is_err());
        assert!(panic::catch_unwind(|| info_span!("key", key = ?Key(unwind))).is_err());
        info_span!("fails", key = ?Key(|| Err(fmt::Error))).in_scope(|| ());
    });
    assert_eq!(spans, [".body", ".fails odd", "outer"]);
}

fn filters_choose_for_their_own_layer_only() {
    let program = || {
        info_span!(target: "query", "a", id = 1, key = 2).in_scope(|| {
            debug_span!(target: "other", "b").in_scope(|| {
                debug_span!(target: "query", "c").in_scope(|| tracing::info!("an event"));
            });
        });
    };
    let queries = Targets::new().with_target("query", LevelFilter::TRACE);
    let (all, important) = (Witness::default(), Witness::default());
    let spans = profile("wall-time", |profiler| {
        let ours = layer_with(profiler, "id", queries.clone());
        with_default(registry().with(all.clone()).with(ours), program);
        let theirs = important.clone().with_filter(LevelFilter::INFO);
        with_default(
            registry()
                .with(layer(profiler).with_filter(queries))
                .with(theirs),
            program,
        );
        let not_b = dynamic_filter_fn(|metadata, _| metadata.name() != "b");
        with_default(
            registry().with(layer_with(profiler, "none", not_b)),
            program,
        );
    });
    assert_eq!(texts(spans), [".c", "a #1", ".c", "a #2", ".c", "a"]);
    assert_eq!((all.seen(), important.seen()), (4, 2));
}

fn asking_what_is_enabled_hides_no_span() {
    let questions: [fn() -> bool; 3] = [
        || tracing::enabled!(tracing::Level::DEBUG),
        || tracing::event_enabled!(tracing::Level::DEBUG),
        || tracing::span_enabled!(tracing::Level::DEBUG),
    ];
    let queries = Targets::new().with_target("query", LevelFilter::TRACE);
    let program = || {
        for question in questions {
            assert!(question());
            debug_span!(target: "query", "q").in_scope(|| ());
        }
    };
    let spans = profile("wall-time", |profiler| {
        for ours in [
            layer(profiler).boxed(),
            layer_with(profiler, "key", queries.clone()).boxed(),
            layer(profiler).with_filter(queries).boxed(),
        ] {
            with_default(registry().with(ours).with(Witness::default()), program);
        }
    });
    assert_eq!(texts(spans), ["q"; 9]);
}

fn two_layers_keep_their_own_arguments() {
    let mut second = Vec::new();
    let first = profile("wall-time", |first| {
        second = profile("wall-time", |second| {
            let by_id = layer_with(second, "id", LevelFilter::TRACE);
            with_default(registry().with(layer(first)).with(by_id), || {
                info_span!("a", key = "k", id = Empty)
                    .entered()
                    .record("id", "i");
            });
        });
    });
    assert_eq!([texts(first), texts(second)], [["a k"], ["a i"]]);
}

fn a_disabled_profiler_enables_nothing_and_hides_nothing() {
    let off = Profiler::disabled();
    with_default(registry().with(layer(&off)), || {
        assert_eq!(LevelFilter::current(), LevelFilter::OFF);
        assert!(tracing::error_span!("a").is_disabled());
    });
    let wanted = Targets::new().with_target("wanted", LevelFilter::INFO);
    let witness = Witness::default();
    let ours = layer_with(&off, "key", LevelFilter::TRACE);
    with_default(
        registry()
            .with(witness.clone().with_filter(wanted))
            .with(ours),
        || {
            assert_eq!(LevelFilter::current(), LevelFilter::INFO);
            assert!(info_span!("a").is_disabled());
            info_span!(target: "wanted", "b").in_scope(|| ());
        },
    );
    with_default(registry().with(witness.clone()).with(layer(&off)), || {
        debug_span!("c").in_scope(|| ());
    });
    assert_eq!(witness.seen(), 2);
}

fn events_stay_disabled() {
    spans_of(|| assert!(!tracing::event_enabled!(tracing::Level::ERROR)));
}

/// At least `rounds` instructions.
#[inline(never)]
fn work(rounds: u64) {
    (0..black_box(rounds)).for_each(|round| _ = black_box(round));
}

fn a_future_counts_only_while_it_is_polled() {
    let run = |inside: u64, between: u64| {
        traced(STEPPED, || {
            let future = std::future::poll_fn(|_| {
                work(inside);
                Poll::<()>::Pending
            });
            let mut future = pin!(future.instrument(info_span!("task", key = 5)));
            let dispatch = dispatcher::get_default(Dispatch::clone);
            let mut poll = || {
                _ = future
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
            };
            poll();
            info_span!("between").in_scope(|| work(between));
            thread::scope(|scope| {
                _ = scope.spawn(|| dispatcher::with_default(&dispatch, &mut poll))
            });
            poll();
        })
    };
    let polls = |mut spans: Vec<Ended>| {
        spans.retain(|span| span.text == "task #5");
        spans.sort_by_key(|span| span.thread);
        spans
            .iter()
            .map(|span| (span.thread, span.own))
            .unzip::<_, _, Vec<_>, Vec<_>>()
    };
    let (threads, counts) = polls(run(100, 100));
    assert_eq!(
        threads,
        [0, 0, 0, 1],
        "two polls and the drop, and a poll elsewhere"
    );
    assert_eq!(polls(run(100, 1100)).1, counts);
    let longer = polls(run(1100, 100)).1;
    let rises: Vec<_> = longer
        .iter()
        .zip(counts)
        .map(|(new, old)| new - old)
        .collect();
    assert!(rises[0] >= 1000, "{rises:?}");
    assert_eq!(rises, [rises[0], rises[0], 0, rises[0]]);
}

/// What one more empty span adds to its own self count, and to its parent's.
fn cost(name: &str, subscribed: fn(&Profiler) -> Dispatch, span: fn()) -> (u64, u64) {
    let spans = profile(STEPPED, |profiler| {
        let parent = profiler.label("parent");
        dispatcher::with_default(&subscribed(profiler), || {
            for children in [1, 1, 2] {
                let _parent = profiler.span(parent);
                (0..black_box(children)).for_each(|_| black_box(span)());
            }
        });
    });
    let (parents, children): (Vec<_>, Vec<_>) =
        spans.iter().partition(|span| span.text == "parent");
    let cost = (
        children.last().map_or(0, |span| span.own),
        parents[2].own - parents[1].own,
    );
    println!("{name}: {} in the span, {} in its parent", cost.0, cost.1);
    cost
}

fn what_stays_in_the_counts() {
    let on: fn(&Profiler) -> Dispatch = |profiler| registry().with(layer(profiler)).into();
    let plain: fn() = || info_span!("span").in_scope(|| ());
    let bare = cost("a registry with no layer", |_| registry().into(), plain);
    let with_layer = cost("no argument", on, plain);
    let number = cost("a number", on, || {
        info_span!("span", key = 1).in_scope(|| ())
    });
    let text = cost("a text", on, || {
        info_span!("span", key = ?[1.5; 9]).in_scope(|| ())
    });
    for (own, parent) in [with_layer, number, text] {
        assert!(own < bare.1 && own + parent < 5 * bare.1);
    }
    assert!(text.1.abs_diff(number.1) < 20, "formatting is left out");
    let off = cost(
        "a disabled profiler",
        |_| registry().with(layer(&Profiler::disabled())).into(),
        plain,
    );
    assert_eq!(off, cost("no subscriber", |_| Dispatch::none(), plain));
}
