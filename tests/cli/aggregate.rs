//! `pmcount aggregate`.

use serde_json::{Value, json};
use support::profile_file::{Argument, Event, ProfileFile};

use crate::common::{Folder, Run};

const EVENT: &str = "instructions:u";

fn aggregate(runs: &[Vec<u8>], options: &str) -> Run {
    let folder = Folder::new();
    let mut command = folder.command();
    command.arg("aggregate").args(options.split_whitespace());
    for (at, run) in runs.iter().enumerate() {
        let name = format!("r{}", at + 1);
        folder.write(&name, run);
        command.arg(name);
    }
    Run::of(&mut command)
}

fn intervals(runs: &[Vec<u8>]) -> Value {
    aggregate(runs, "--json").exits(0).json()["events"][0]["intervals"].take()
}

/// `typeck` around `a` and `b`, then `emit`. Each noise widens one interval.
fn compilation(between: u64, in_b: u64, outside: u64) -> ProfileFile {
    let mut file = ProfileFile::counting(&[EVENT]);
    let main = file.thread("main");
    let typeck = file.begin(main, "typeck", [0]);
    file.span(main, "a", [100], [200]);
    let clock = 300 + between + in_b;
    file.span(main, "b", [300 + between], [clock + 50]);
    file.end(typeck, [clock + 850]);
    file.span(
        main,
        "emit",
        [clock + outside + 900],
        [clock + outside + 910],
    );
    file
}

/// Threads by name, each with flat spans. Their chunks alternate.
fn threads(threads: &[(&str, &[(&str, u64)])]) -> Vec<u8> {
    let mut file = ProfileFile::counting(&[EVENT]);
    let handles: Vec<_> = threads.iter().map(|(name, _)| file.thread(name)).collect();
    for turn in 0..10 {
        for (thread, (_, spans)) in handles.iter().zip(threads) {
            if let Some((label, count)) = spans.get(turn as usize) {
                file.span(*thread, label, [turn * 1000], [turn * 1000 + count]);
            }
        }
    }
    file.finish()
}

#[test]
fn gives_the_spread_of_labels_and_of_intervals() {
    let runs =
        [(0, 1, 0), (21, 0, 5000), (4, 0, 70)].map(|(a, b, c)| compilation(a, b, c).finish());
    let run = aggregate(&runs, "")
        .exits(0)
        .prints("4 of 6 intervals repeat exactly (66.66%)")
        .prints("1 outside any span");
    assert_eq!(
        run.row("typeck"),
        ["typeck", "1,010.5", "±10.5", "±1.0%", "1"]
    );
    assert_eq!(run.row("a"), ["a", "100", "±0", "±0%", "1"]);
    assert_eq!(run.row("up to ±100"), ["up to ±100", "1", "16.66%"]);
    assert_eq!(
        run.row("±10.5"),
        [
            "±10.5",
            "110.5",
            "main #0",
            "4",
            "in `typeck`, between `a` and `b`"
        ]
    );
    assert_eq!(run.prints("all of `b`").stderr, "");

    let report = aggregate(&runs, "--json --top 1").json();
    assert_eq!(
        (&report["format"], &report["version"]),
        (&json!("pmcount-aggregate"), &json!(1))
    );
    assert_eq!(
        report["events"][0]["labels"][0],
        json!({"label": "typeck", "runs": 3, "calls": {"min": 1, "max": 1}, "self": {"min": 1000, "max": 1021}})
    );
    assert_eq!(
        report["events"][0]["intervals"],
        json!({
            "compared": 6, "exact": 4, "exact_share": 4.0 / 6.0, "lost": 0, "outside_spans": 1, "unaligned": 0,
            "distribution": [{"width": 0, "intervals": 4}, {"width": 1, "intervals": 1}, {"width": 200, "intervals": 1}],
            "noisiest": [{"min": 100, "max": 121, "thread": {"index": 0, "name": "main"}, "position": 4, "inside": "typeck", "after": "a", "before": "b"}],
        })
    );
}

#[test]
fn threads_match_whatever_order_they_start_in() {
    let mut all: [(&str, &[(&str, u64)]); 7] = [
        ("x", &[("a", 1)]),
        ("y", &[("a", 2)]),
        ("", &[("a", 3), ("b", 4)]),
        ("", &[("b", 5), ("a", 6)]),
        ("", &[("c", 7)]),
        ("", &[("c", 800)]),
        ("", &[("c", 90)]),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let runs = [(); 6].map(|()| {
        random.shuffle(&mut all);
        threads(&all)
    });
    assert_eq!(
        aggregate(&runs, "")
            .exits(0)
            .prints("9 of 9 intervals repeat exactly (100.00%)")
            .stderr,
        ""
    );
    let renamed = [
        threads(&[("pid 1", &[("a", 1)])]),
        threads(&[("pid 2", &[("a", 1)])]),
    ];
    assert_eq!(intervals(&renamed)["exact"], 1);
}

#[test]
fn says_where_threads_diverge_and_keeps_what_lines_up() {
    let first = threads(&[
        ("w", &[("a", 1), ("b", 2), ("c", 3)]),
        ("w", &[("p", 4), ("q", 5)]),
    ]);
    let other = threads(&[
        ("w", &[("p", 4)]),
        ("w", &[("a", 1), ("b", 4), ("d\n", 3)]),
        ("io", &[("z", 1)]),
    ]);
    let runs = [first.clone(), other, first];
    let run = aggregate(&runs, "")
        .exits(0)
        .prints("run 2 (r2), thread w #1, record 5: begins `d\\n`, where run 1 begins `c`")
        .prints("run 2 (r2), thread w #0, record 3: has no more records, where run 1 begins `q`")
        .prints("thread io #2: begins `z`, and run 1 has no such thread")
        .prints("2 of 3 intervals repeat exactly")
        .prints("2 after a divergence")
        .notes("the runs diverge");
    assert_eq!(run.row("z"), ["z", "0.5", "±0.5", "±100%", "0 to 1"]);
    assert_eq!(
        aggregate(&runs, "--json").json()["divergences"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn other_arguments_give_a_warning() {
    let runs = [1, 2].map(|key| {
        let mut file = ProfileFile::counting(&[EVENT]);
        let main = file.thread("main");
        let span = file.begin_with(main, "a", Argument::Number(key), [0]);
        file.end(span, [5]);
        file.finish()
    });
    aggregate(&runs, "").exits(0).notes("other arguments");
}

#[test]
fn what_was_not_counted_is_not_noise() {
    let runs = [false, true, false].map(|loses| {
        let mut file = ProfileFile::new(&[Event::corrected(EVENT), Event::time("wall-time")]);
        let main = file.thread("main");
        let span = file.begin(main, "a", [0, 0]);
        if loses {
            file.lose(main);
        }
        file.end(span, [if loses { 3 } else { 50 }, 2000]);
        file.finish()
    });
    let found = intervals(&runs);
    assert_eq!(
        [&found["lost"], &found["compared"], &found["exact_share"]],
        [&json!(1), &json!(0), &Value::Null]
    );
    assert_eq!(
        aggregate(&runs, "").row("a"),
        ["a", "50", "±0", "±0%", "1", "counted in 2 of 3 runs"]
    );
    assert_eq!(
        aggregate(&runs, "--event wall-time")
            .prints("1 of 1 intervals")
            .row("a")[1],
        "2.000 µs"
    );

    let cut = [
        compilation(0, 0, 0).finish(),
        compilation(0, 0, 0).cut_short(),
    ];
    assert_eq!(
        aggregate(&cut, "").exits(0).notes("cut short").row("a")[5],
        "counted in 1 of 2 runs"
    );
}

#[test]
fn an_interval_belongs_to_the_last_open_span_when_spans_end_out_of_order() {
    let runs = [0, 2].map(|noise| {
        let mut file = ProfileFile::counting(&[EVENT]);
        let main = file.thread("main");
        let (first, second) = (
            file.begin(main, "first", [0]),
            file.begin(main, "second", [10]),
        );
        file.end(first, [20]);
        file.end(second, [30 + noise]);
        file.finish()
    });
    aggregate(&runs, "").prints("in `second`, after `first`");
}

#[test]
fn refuses_one_run_and_different_events() {
    aggregate(&[threads(&[])], "").exits(2);
    let runs = [
        threads(&[]),
        ProfileFile::counting(&["branches:u"]).finish(),
    ];
    aggregate(&runs, "")
        .exits(1)
        .notes("r1 has `instructions:u`, and r2 has `branches:u`");
    Folder::with("r", threads(&[]))
        .run(["aggregate", "r", "./r"])
        .exits(0)
        .notes("more than once");
}
