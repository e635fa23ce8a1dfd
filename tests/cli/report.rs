//! `pmcount report`.

use std::collections::BTreeMap;
use std::process::Stdio;

use serde_json::{Value, json};
use support::profile_file::{Argument, CPU, Costs, Event, ProfileFile};

use crate::common::{Folder, Run};

const I: &str = "instructions:u";
const VIEWS: [&[&str]; 6] = [
    &[],
    &["--tree"],
    &["--by-thread"],
    &["--by-argument"],
    &["--by-thread", "--tree"],
    &["--by-thread", "--by-argument"],
];

fn report(file: &[u8], options: &[&str]) -> Run {
    Folder::with("run.pmprof", file).run([&["report", "run.pmprof"], options].concat())
}

fn report_json(file: &[u8], options: &[&str]) -> Value {
    report(file, &[options, &["--json"]].concat())
        .exits(0)
        .json()
}

/// Each row of a view as `depth name calls self total`, for instructions.
fn outline(file: &[u8], options: &[&str]) -> Vec<String> {
    let json = report_json(file, options);
    let line = |row: &Value| {
        let name = ["label", "argument", "thread"]
            .iter()
            .find_map(|key| row.get(key))
            .unwrap();
        format!(
            "{} {name} {} {} {}",
            row["depth"], row["calls"], row["self"][I], row["total"][I]
        )
        .replace('"', "'")
    };
    json["rows"].as_array().unwrap().iter().map(line).collect()
}

/// On `main`, compile > check(1) > check(2) > check(1), and then parse("lib"). On another, check(2).
fn compiler() -> Vec<u8> {
    let mut file = ProfileFile::new(&[Event::corrected(I), Event::time("wall-time")]);
    let costs = [Costs::default(), Costs::flat(25)];
    let main = file.thread_costing("main", &costs);
    let worker = file.thread_costing("", &costs);
    let compile = file.begin(main, "compile", [0, 0]);
    let first = file.begin_with(main, "check", Argument::Number(1), [100, 1_000]);
    let second = file.begin_with(main, "check", Argument::Number(2), [1_100, 2_000]);
    let other = file.begin_with(worker, "check", Argument::Number(2), [7, 0]);
    let third = file.begin_with(main, "check", Argument::Number(1), [1_400, 3_000]);
    file.end(third, [3_400, 4_000]);
    file.end(second, [3_600, 5_000]);
    file.end(other, [4_007, 500]);
    file.end(first, [4_100, 6_000]);
    let parse = file.begin_with(main, "parse", Argument::Text("lib"), [4_500, 7_000]);
    file.end(parse, [5_000, 2_507_000]);
    file.end(compile, [6_000, 2_508_000]);
    file.finish()
}

#[test]
fn labels_have_calls_self_total_and_share_with_recursion_counted_once() {
    let run = report(&compiler(), &[]).exits(0);
    let expected = "\
6 spans on 2 threads, recorded on Test CPU

event           in spans  read with  profiler's cost
instructions:u    10,000  rdpmc      taken off
wall-time       2.509 ms  clock      left in: at least 25 ns a span

                instructions:u                wall-time
label    calls            self  total  share       self     total  share
check        4           8,000  8,000  80.0%   5.500 µs  5.500 µs   0.2%
compile      1           1,500  6,000  15.0%   3.000 µs  2.508 ms   0.1%
parse        1             500    500   5.0%   2.500 ms  2.500 ms  99.7%
";
    assert_eq!((&*run.stdout, &*run.stderr), (expected, ""));
}

#[test]
fn json_has_the_same_spans_in_every_view() {
    let plain = report_json(&compiler(), &[]);
    assert_eq!(
        (&plain["format"], &plain["version"]),
        (&json!("pmcount-report"), &json!(1))
    );
    assert_eq!(plain["cpu"], CPU);
    assert_eq!(
        plain["events"][1],
        json!({"name": "wall-time", "unit": "nanoseconds", "path": "clock", "corrected": false, "counted": 2_508_500})
    );
    assert_eq!(
        plain["threads"][1],
        json!({"id": 5001, "name": null, "overhead": {I: 0, "wall-time": 25}})
    );
    let compile = &plain["spans"][1];
    assert_eq!(
        (&compile["label"], &compile["calls"]),
        (&json!("compile"), &json!(1))
    );
    assert_eq!(compile["self"], json!({I: 1_500, "wall-time": 3_000}));
    assert_eq!(compile["total"], json!({I: 6_000, "wall-time": 2_508_000}));
    assert_eq!(compile["share"][I], 0.15);
    for view in VIEWS {
        assert_eq!(
            report_json(&compiler(), view)["spans"],
            plain["spans"],
            "{view:?}"
        );
    }
}

#[test]
fn the_tree_has_a_row_for_each_path() {
    let expected = [
        "0 'compile' 1 1500 6000",
        "1 'check' 1 1500 4000",
        "2 'check' 1 500 2500",
        "3 'check' 1 2000 2000",
        "1 'parse' 1 500 500",
        "0 'check' 1 4000 4000",
    ];
    assert_eq!(outline(&compiler(), &["--tree"]), expected);
    let json = report_json(&compiler(), &["--tree"]);
    let parents: Value = json["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["parent"].clone())
        .collect();
    assert_eq!(parents, json!([null, 0, 1, 2, 0, null]));
    let run = report(&compiler(), &["--tree"]).prints("\n      check ");
    assert_eq!(
        run.row("compile")[..5],
        ["compile", "1", "1,500", "6,000", "60.0%"]
    );
}

#[test]
fn threads_are_shown_apart() {
    let expected = [
        "0 0 5 6000 6000",
        "1 'check' 3 4000 4000",
        "1 'compile' 1 1500 6000",
        "1 'parse' 1 500 500",
        "0 1 1 4000 4000",
        "1 'check' 1 4000 4000",
    ];
    assert_eq!(outline(&compiler(), &["--by-thread"]), expected);
    assert_eq!(
        outline(&compiler(), &["--by-thread", "--tree"])[..3],
        [
            "0 0 5 6000 6000",
            "1 'compile' 1 1500 6000",
            "2 'check' 1 1500 4000"
        ]
    );
    report(&compiler(), &["--by-thread"])
        .prints("\nthread 0 (main, id 5000) ")
        .prints("\nthread 1 (id 5001) ");
}

#[test]
fn an_argument_counts_its_own_recursion_once() {
    let expected = [
        "0 'check' 4 8000 8000",
        "1 2 2 4500 6500",
        "1 1 2 3500 4000",
        "0 'compile' 1 1500 6000",
        "0 'parse' 1 500 500",
        "1 'lib' 1 500 500",
    ];
    assert_eq!(outline(&compiler(), &["--by-argument"]), expected);
    assert_eq!(
        outline(&compiler(), &["--by-argument", "--by-thread"])[1..4],
        ["1 'check' 3 4000 4000", "2 1 2 3500 4000", "2 2 1 500 2500"]
    );
}

#[test]
fn spans_may_end_out_of_order() {
    let mut file = ProfileFile::counting(&[I]);
    let main = file.thread("");
    let first = file.begin_with(main, "a", Argument::Number(1), [0]);
    let second = file.begin_with(main, "a", Argument::Number(1), [1]);
    file.end(first, [11]);
    file.span(main, "b", [111], [1_111]);
    file.end(second, [11_111]);
    let file = file.finish();
    assert_eq!(
        outline(&file, &["--tree"]),
        [
            "0 'a' 1 1 11111",
            "1 'a' 1 10110 10110",
            "1 'b' 1 1000 1000"
        ]
    );
    assert_eq!(
        outline(&file, &["--by-argument"])[..2],
        ["0 'a' 2 10111 11111", "1 1 2 10111 11111"]
    );
}

#[test]
fn sort_takes_any_spelling_of_an_event_and_top_keeps_the_largest() {
    let labels = |options: &[&str]| {
        report_json(&compiler(), options)["spans"]
            .as_array()
            .unwrap()
            .iter()
            .map(|span| span["label"].clone())
            .collect::<Value>()
    };
    assert_eq!(
        labels(&["--sort", "wall-time"]),
        json!(["parse", "check", "compile"])
    );
    assert_eq!(
        labels(&["--sort", "instructions", "--top", "1"]),
        json!(["check"])
    );
    assert_eq!(
        report_json(&compiler(), &["--top", "1"])["spans_omitted"],
        2
    );
    assert_eq!(
        outline(&compiler(), &["--tree", "--top", "3"]),
        [
            "0 'compile' 1 1500 6000",
            "1 'check' 1 1500 4000",
            "0 'check' 1 4000 4000"
        ]
    );
    let run = report(&compiler(), &["--top", "2"]).prints("and 1 smaller row; --top 3 shows all");
    assert_eq!(run.row("check")[4], "80.0%");
    report(&compiler(), &["--sort", "cycles"])
        .exits(1)
        .notes("has only instructions:u, wall-time");
    report(&compiler(), &["--top", "0"]).exits(2);
    report(&compiler(), &["--tree", "--by-argument"]).exits(2);
}

#[test]
fn lost_and_unfinished_spans_are_counted_and_give_lower_bounds() {
    let mut file = ProfileFile::with_caveats(
        &[Event::corrected(I), Event::software("page-faults:u")],
        &["SpecLockMap is on"],
    );
    let main = file.thread("");
    file.begin(main, "open", [0, 0]);
    file.span(main, "sound", [10, 0], [30, 0]);
    let lost = file.begin_with(main, "lost", Argument::Number(9), [40, 0]);
    file.lose(main);
    file.end(lost, [50, 4]);
    let file = file.cut_short();

    let run = report(&file, &["--by-argument"])
        .exits(0)
        .prints("Lost: 1 of 3 spans")
        .prints("Unfinished: 1 of 3 spans");
    assert_eq!(
        run.row("sound"),
        [
            "sound", "1", "0", "0", "20", "20", "50.0%", "0", "0", "0.0%"
        ]
    );
    assert_eq!(
        run.row("lost"),
        [
            "lost", "1", "1", "0", "≥0", "≥0", "0.0%", "4", "4", "100.0%"
        ]
    );
    assert_eq!(run.row("9")[1..], run.row("lost")[1..]);
    assert_eq!(
        run.row("open"),
        [
            "open", "1", "0", "1", "≥20", "≥40", "50.0%", "≥0", "≥4", "0.0%"
        ]
    );
    run.notes("cut short").notes("SpecLockMap is on");

    let json = report_json(&file, &[]);
    assert_eq!(
        [&json["calls"], &json["lost"], &json["unfinished"]],
        [3, 1, 1]
    );
    assert_eq!(
        json["spans"][2]["lower_bounds"],
        json!({"self": [I], "total": [I]})
    );
    assert_eq!(json["caveats"], json!(["SpecLockMap is on"]));
    assert!(json["warnings"][0].as_str().unwrap().contains("cut short"));
}

#[test]
fn a_thread_with_no_counters_shows_no_silent_zero() {
    let mut file = ProfileFile::counting(&[I]);
    let thread = file.thread_without_counters("", "too many open files");
    file.span(thread, "a", [0], [0]);
    let run = report(&file.finish(), &[])
        .exits(0)
        .notes("too many open files");
    assert_eq!(run.row("a"), ["a", "1", "1", "≥0", "≥0", "-"]);
}

#[test]
fn deep_recursion_gives_output_in_proportion() {
    const DEPTH: u64 = 100_000;
    let mut file = ProfileFile::counting(&[I]);
    let main = file.thread("");
    let spans: Vec<_> = (0..DEPTH)
        .map(|depth| file.begin(main, "f", [depth]))
        .collect();
    spans
        .into_iter()
        .rev()
        .for_each(|span| file.end(span, [DEPTH]));
    let file = file.finish();
    assert_eq!(
        report(&file, &[]).row("f"),
        ["f", "100,000", "100,000", "100,000", "100.0%"]
    );
    report(&file, &["--tree"])
        .exits(0)
        .prints("[999] f")
        .prints("99,000 smaller rows");
    let run = report(&file, &["--tree", "--top", "100000"])
        .exits(0)
        .prints("[99999] f");
    assert!(run.stdout.len() < 120 * DEPTH as usize);
}

#[test]
fn text_from_the_file_stays_text() {
    let nasty = "a\u{1b}[2J\n\"<b>;\u{202e}";
    let mut file = ProfileFile::with_caveats(&[Event::corrected(nasty)], &[nasty]);
    let thread = file.thread_without_counters(nasty, nasty);
    file.begin_with(thread, nasty, Argument::Text(nasty), [0]);
    let file = file.finish();
    for view in VIEWS {
        let run = report(&file, view)
            .exits(0)
            .prints(r#"a\u{1b}[2J\n"<b>;\u{202e}"#);
        assert!(!(run.stdout + &run.stderr).contains(['\u{1b}', '\u{202e}']));
    }
    assert_eq!(report_json(&file, &[])["spans"][0]["label"], nasty);
}

#[test]
fn a_profile_with_no_spans_says_so() {
    let file = ProfileFile::counting(&[I]).finish();
    for view in VIEWS {
        report(&file, view).exits(0).prints("0 spans on 0 threads");
        assert_eq!(report_json(&file, view)["spans"], json!([]));
    }
}

#[test]
fn a_bad_file_is_an_error_that_names_it_and_prints_no_figures() {
    let mut damaged = compiler();
    let in_last_record = damaged.len() - 30;
    damaged[in_last_record] ^= 1;
    for (file, cause) in [
        (&damaged[..], "checksum"),
        (b"{\"spans\": []}", "not a pmcount profile"),
    ] {
        assert_eq!(
            report(file, &[])
                .exits(1)
                .notes("run.pmprof")
                .notes(cause)
                .stdout,
            ""
        );
    }
    Folder::new()
        .run(["report", "absent.pmprof"])
        .exits(1)
        .notes("absent.pmprof");
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let folder = Folder::with("run.pmprof", compiler());
    for options in [&[][..], &["--json"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = Run::of(
            folder
                .command()
                .args(["report", "run.pmprof"])
                .args(options)
                .stdout(Stdio::from(writer)),
        );
        assert_eq!(run.exits(0).stderr, "");
    }
}

/// The model charges each interval to every key that has a span open. Where spans end in any order,
/// paths leave out ended parents, so only each label's sum over them is fixed.
#[test]
fn arguments_and_paths_agree_with_a_naive_model() {
    for seed in 0..20 {
        let ends_in_order = seed % 3 == 0;
        let mut random = fastrand::Rng::with_seed(seed);
        let mut file = ProfileFile::counting(&[I]);
        let main = file.thread("");
        let mut selves = BTreeMap::<String, u64>::new();
        let (mut open, mut now) = (Vec::<(_, u64, String)>::new(), 0);
        let (mut arguments, mut paths) =
            (BTreeMap::<u64, u64>::new(), BTreeMap::<String, u64>::new());
        for _ in 0..200 {
            let step = random.u64(1..100);
            now += step;
            for (argument, total) in &mut arguments {
                *total += step * u64::from(open.iter().any(|span| span.1 == *argument));
            }
            let innermost = open.last().map_or(String::new(), |span| span.2.clone());
            for (path, total) in &mut paths {
                *total += step * u64::from(innermost.starts_with(path));
            }
            if let Some(label) = innermost.chars().last() {
                *selves.entry(label.into()).or_default() += step;
            }
            if open.is_empty() || random.bool() {
                let (label, argument) = (random.choice(["a", "b"]).unwrap(), random.u64(..3));
                let key = argument + if label == "a" { 0 } else { 10 };
                let path = innermost + label;
                arguments.entry(key).or_default();
                paths.entry(path.clone()).or_default();
                open.push((
                    file.begin_with(main, label, Argument::Number(key), [now]),
                    key,
                    path,
                ));
            } else {
                let first = if ends_in_order { open.len() - 1 } else { 0 };
                file.end(open.remove(random.usize(first..open.len())).0, [now]);
            }
        }
        let file = file.finish();
        let rows = |view| {
            report_json(&file, &[view])["rows"]
                .as_array()
                .unwrap()
                .clone()
        };
        let total = |row: &Value| row["total"][I].as_u64().unwrap();
        let found: BTreeMap<_, _> = rows("--by-argument")
            .iter()
            .filter_map(|row| Some((row["argument"].as_u64()?, total(row))))
            .collect();
        assert_eq!(found, arguments, "seed {seed}");
        let mut found: Vec<(String, u64)> = Vec::new();
        let mut found_selves = BTreeMap::<String, u64>::new();
        for row in rows("--tree") {
            let label = row["label"].as_str().unwrap();
            *found_selves.entry(label.into()).or_default() += row["self"][I].as_u64().unwrap();
            let above = row["parent"]
                .as_u64()
                .map_or("", |parent| &found[parent as usize].0);
            found.push((format!("{above}{label}"), total(&row)));
        }
        assert_eq!(found_selves, selves, "seed {seed}");
        if ends_in_order {
            assert_eq!(BTreeMap::from_iter(found), paths, "seed {seed}");
        }
    }
}
