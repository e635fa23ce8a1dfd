//! Cache hits, blocked spans and parents on other threads.

use std::time::Duration;
use std::{fs, thread};

use pmcount::Profiler;
use pmcount::profile::RecordKind;
use support::assembly::nops;
use support::profile_file::VERSION_OFFSET;
use support::recording::Recording;
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        hits_and_waiting_are_not_calls,
        a_hit_with_another_profilers_label_is_still_a_hit,
        every_profile_has_the_latest_version,
        a_parent_comes_before_its_children,
        a_hit_adds_next_to_nothing_to_its_span: Translator + Release,
    ]
}

fn hits_and_waiting_are_not_calls() {
    let recording = Recording::start("wall-time");
    let (profiler, query) = (&recording.profiler, recording.profiler.label("query"));
    let call = profiler.span(query);
    // These fill the buffer several times.
    for key in 0..5000 {
        profiler.hit(query);
        profiler.hit_with(query, key);
    }
    profiler.uncounted(|| profiler.hit(query));
    let waiting = profiler.blocked_with(query, 1);
    thread::sleep(Duration::from_millis(5));
    drop((waiting, call));
    let summary = recording.summary();
    let query = summary.get("query").unwrap();
    assert_eq!((query.calls(), query.hits()), (1, 10_000));
    let [blocked, own] =
        [query.blocked_amounts(), query.self_amounts()].map(|it| it[0].value().unwrap());
    assert!((5_000_000..own).contains(&blocked), "{blocked} of {own}");
}

fn a_hit_with_another_profilers_label_is_still_a_hit() {
    let [recording, other] = [(); 2].map(|()| Recording::start("wall-time"));
    recording.profiler.hit(other.profiler.label("query"));
    let summary = recording.summary();
    let figures = summary.labels().iter().map(|it| (it.calls(), it.hits()));
    assert_eq!(Vec::from_iter(figures), [(0, 1)]);
}

fn every_profile_has_the_latest_version() {
    type Use = fn(&Profiler);
    let cases: [Use; 4] = [
        |_| (),
        |profiler| profiler.hit(profiler.label("a")),
        |profiler| drop(profiler.blocked(profiler.label("a"))),
        |profiler| _ = profiler.current_span(),
    ];
    for record in cases {
        let recording = Recording::start("wall-time");
        let span = recording.profiler.span(recording.profiler.label("span"));
        record(&recording.profiler);
        drop(span);
        assert_eq!(recording.summary().get("span").unwrap().calls(), 1);
        assert_eq!(fs::read(recording.path()).unwrap()[VERSION_OFFSET], 2);
    }
}

fn a_parent_comes_before_its_children() {
    let [recording, other] = ["wall-time"; 2].map(Recording::start);
    let profiler = &recording.profiler;
    let (build, task) = (profiler.label("build"), profiler.label("task"));
    let (none, foreign) = (profiler.current_span(), other.profiler.current_span());
    let span = profiler.span(build);
    let parent = profiler.current_span();
    thread::scope(|scope| {
        scope.spawn(|| {
            for parent in [parent, none, foreign].repeat(1000) {
                let _task = profiler.span_under(parent, task);
                let _inner = profiler.span(task);
            }
        });
    });
    drop(span);
    let (mut profile, mut begun) = (recording.finish(), Vec::new());
    while let Some(record) = profile.next_record().unwrap() {
        if record.kind() == RecordKind::Begin {
            begun.push(((record.thread(), record.span_id()), record.named_parent()));
        }
    }
    let named: Vec<_> = begun[1..].iter().map(|(_, parent)| *parent).collect();
    assert_eq!(
        named,
        [Some(begun[0].0), None, None, None, None, None].repeat(1000)
    );
}

fn a_hit_adds_next_to_nothing_to_its_span() {
    const HITS: u64 = 5;
    let recording = Recording::start("instructions-translated:u");
    let (profiler, label) = (&recording.profiler, recording.profiler.label("query"));
    profiler.hit(label);
    let span = profiler.span(label);
    (0..HITS).for_each(|_| profiler.hit(label));
    nops::<100>();
    drop(span);
    let own = recording.spans()[0].own[0].unwrap();
    assert!(own.abs_diff(100) <= 6 + 12 * HITS, "{own}");
}
