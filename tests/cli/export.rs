//! `pmcount export`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use analyzeme::ProfilingData;
use pmcount::Unit;
use pmcount::profile::Profile;
use serde_json::{Value, json};
use support::profile_file::{Argument, Event, ProfileFile};

use crate::common::{Folder, Run};

type Counts = BTreeMap<String, u64>;

const FORMATS: [&str; 4] = ["chrome", "folded", "svg", "measureme"];

#[rustfmt::skip]
const AWKWARD: [&str; 27] = [
    "", " ", "a", "a ", " a", "a b", "a;b", r"a\u{3b}b", "a:b", "a\nb", r"a\nb", "a\0", "a\x1eb",
    "\x1b[31mred", "\u{9b}\u{7f}", "\u{202e}語", "\u{ffff}", "\"q\" 'r'", "<script>&amp;]]>",
    "pass 2", "pass 2.5", "pass", "# c", "a_[k]", r"\u{}", "a\u{a0}", "\x01\x02\x03",
];

fn export(folder: &Folder, format: &str) -> Run {
    folder.run(["export", "--format", format, "p", "-o", "out"])
}

fn exported(folder: &Folder, format: &str) -> String {
    export(folder, format).exits(0);
    fs::read_to_string(folder.path("out")).unwrap()
}

fn trace(folder: &Folder) -> Value {
    serde_json::from_str(&exported(folder, "chrome")).unwrap()
}

fn entries<'a>(trace: &'a Value, phase: &str) -> Vec<&'a Value> {
    let all = trace["traceEvents"].as_array().unwrap();
    all.iter().filter(|entry| entry["ph"] == phase).collect()
}

/// Each frame's tooltip.
fn frames(svg: &str) -> Vec<String> {
    let titles = svg.split("<title>").skip(1);
    let titles = titles.map(|rest| rest.split_once("</title>").unwrap().0);
    let entities = [
        ("lt", "<"),
        ("gt", ">"),
        ("quot", "\""),
        ("apos", "'"),
        ("amp", "&"),
    ];
    titles
        .map(|title| {
            assert!(!title.contains(['<', '>']), "{title}");
            entities
                .iter()
                .fold(title.to_owned(), |text, (name, plain)| {
                    text.replace(&format!("&{name};"), plain)
                })
        })
        .collect()
}

/// Self counts by label as each format's readers find them, leaving out zeros.
fn self_counts(folder: &Folder, format: &str) -> Counts {
    let mut counts = Counts::new();
    let mut add = |label: &str, count: u64| {
        if count > 0 {
            *counts.entry(label.to_owned()).or_default() += count;
        }
    };
    match format {
        "folded" => {
            for line in exported(folder, format).lines() {
                let (stack, count) = line.rsplit_once(' ').unwrap();
                add(stack.rsplit(';').next().unwrap(), count.parse().unwrap());
            }
        }
        "measureme" => {
            export(folder, format).exits(0);
            let data =
                ProfilingData::from_paged_buffer(fs::read(folder.path("out")).unwrap(), None);
            for query in data.unwrap().perform_analysis().query_data {
                add(&query.label, query.self_time.as_nanos() as u64);
            }
        }
        _ => {
            let trace = trace(folder);
            let mut threads = BTreeMap::<u64, (u64, Vec<&str>)>::new();
            for entry in trace["traceEvents"].as_array().unwrap() {
                let Some(now) = entry["ts"].as_u64() else {
                    continue;
                };
                let (before, stack) = threads.entry(entry["tid"].as_u64().unwrap()).or_default();
                let interval = now.checked_sub(*before).unwrap();
                stack.last().inspect(|label| add(label, interval));
                *before = now;
                match entry["name"].as_str() {
                    Some(label) => stack.push(label),
                    None => assert!(stack.pop().is_some()),
                }
            }
            assert!(threads.values().all(|(_, stack)| stack.is_empty()));
        }
    }
    counts
}

#[track_caller]
fn assert_formats_agree_with_summary(folder: &Folder) {
    let summary = Profile::open(folder.path("p")).unwrap().summary().unwrap();
    let expected: Counts = (summary.labels().iter())
        .map(|label| (label.label().to_owned(), label.self_amounts()[0].counted()))
        .filter(|(_, count)| *count > 0)
        .collect();
    assert!(!expected.is_empty());
    for format in ["chrome", "folded", "measureme"] {
        assert_eq!(self_counts(folder, format), expected, "{format}");
    }
}

fn compiler() -> Folder {
    let mut file =
        ProfileFile::new(&[Event::corrected("instructions:u"), Event::time("wall-time")]);
    let (main, worker) = (file.thread("main"), file.thread(""));
    let check = file.begin_with(main, "check", Argument::Text("fn f"), [100, 0]);
    file.span(worker, "check2", [5, 5], [25, 12]);
    let parse = file.begin_with(main, "parse", Argument::Number(7), [110, 1_001]);
    file.end(parse, [140, 3_500]);
    file.end(check, [200, 9_000]);
    Folder::with("p", file.finish())
}

fn one_span(count: u64) -> Folder {
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let main = file.thread("main");
    file.span(main, "a", [0], [count]);
    Folder::with("p", file.finish())
}

#[test]
fn folded_stacks_go_to_stdout_for_the_chosen_event() {
    let folder = compiler();
    let run = |more: &[&str]| folder.run([&["export", "--format", "folded", "p"], more].concat());
    let first = run(&[]).exits(0).notes("--event chooses among");
    assert_eq!(first.stdout, "check 70\ncheck;parse 30\ncheck2 20\n");
    let respelled = run(&["--event", "instructions", "-o", "-"]).exits(0);
    assert_eq!((respelled.stdout, &*respelled.stderr), (first.stdout, ""));
    run(&["--event", "wall-time"])
        .exits(0)
        .prints("check;parse 2499\n");
    run(&["--event", "cycles"])
        .exits(1)
        .notes("it has `instructions:u`, `wall-time`");
}

#[test]
fn a_trace_has_threads_arguments_and_every_event() {
    let folder = compiler();
    let trace = trace(&folder);
    let names: Vec<_> = entries(&trace, "M")
        .iter()
        .map(|entry| entry["args"]["name"].as_str().unwrap())
        .collect();
    assert!(names[0].starts_with("instructions:u, a count and not time"));
    assert_eq!(names[1..], ["main", "thread 5001"]);
    let arguments: Vec<_> = entries(&trace, "B")
        .iter()
        .map(|entry| &entry["args"]["argument"])
        .collect();
    assert_eq!(json!(arguments), json!(["fn f", null, 7]));
    assert_eq!(
        entries(&trace, "E")[2]["args"],
        json!({
            "self instructions:u": 70, "total instructions:u": 100,
            "self wall-time (ns)": 6501, "total wall-time (ns)": 9000,
        })
    );
    let timed = folder
        .run(["export", "--format", "chrome", "--event", "wall-time", "p"])
        .exits(0);
    assert_eq!(entries(&timed.json(), "B")[2]["ts"], 1.001);
    assert!(!timed.stdout.contains("not time"));
}

#[test]
fn threads_line_up_in_a_trace_of_wall_time_only() {
    let mut file = ProfileFile::new(&[Event::time("wall-time"), Event::time("task-clock")]);
    let (main, late) = (file.thread("main"), file.thread("late"));
    file.span(late, "a", [7_000, 7_000], [8_000, 8_000]);
    file.span(main, "b", [2_000, 2_000], [3_000, 3_000]);
    file.span(main, "c", [9_000, 9_000], [9_500, 9_500]);
    let blind = file.thread_without_counters("blind", "too many open files");
    file.span(blind, "unread", [0, 0], [0, 0]);
    let folder = Folder::with("p", file.finish());
    let beginnings = |event| {
        let trace = folder.run(["export", "--format", "chrome", "--event", event, "p"]);
        let trace = trace.exits(0).json();
        let start = |label| {
            let entries = entries(&trace, "B");
            entries.iter().find(|entry| entry["name"] == label).unwrap()["ts"].as_f64()
        };
        ["a", "b", "c", "unread"].map(|label| start(label).unwrap())
    };
    assert_eq!(beginnings("wall-time"), [7.0, 2.0, 9.0, 9.0]);
    assert_eq!(beginnings("task-clock"), [0.0, 0.0, 7.0, 0.0]);
}

#[test]
fn a_flame_graph_has_one_frame_for_each_stack_in_the_events_unit() {
    let folder = compiler();
    let mut frames = frames(&exported(&folder, "svg"));
    frames.sort();
    assert_eq!(
        frames,
        [
            "all (120 instructions:u, 100%)",
            "check (100 instructions:u, 83.33%)",
            "check2 (20 instructions:u, 16.67%)",
            "parse (30 instructions:u, 25.00%)",
        ]
    );
    folder
        .run(["export", "--format", "svg", "--event", "wall-time", "p"])
        .prints("parse (2,499 ns");
}

#[test]
fn measureme_files_keep_the_counter_arguments_and_threads() {
    let folder = compiler();
    for (event, unit) in [
        ("instructions:u", Unit::Count),
        ("wall-time", Unit::Nanoseconds),
    ] {
        folder
            .run([
                "export",
                "--format",
                "measureme",
                "--event",
                event,
                "p",
                "-o",
                "o.mm_profdata",
            ])
            .exits(0);
        let profile = Profile::open(folder.path("o.mm_profdata")).unwrap();
        assert_eq!(
            (profile.events()[0].name(), profile.events()[0].unit()),
            (event, unit)
        );
    }
    let data = ProfilingData::new(&folder.path("o")).unwrap();
    let spans: Vec<_> = (data.iter_full())
        .map(|span| {
            format!(
                "{} {} {:?}",
                span.thread_id, span.label, span.additional_data
            )
        })
        .collect();
    assert_eq!(
        spans,
        ["1 check2 []", r#"0 parse ["7"]"#, r#"0 check ["fn f"]"#]
    );
}

#[test]
fn measureme_files_hold_48_bits_and_no_more() {
    let largest = (1 << 48) - 3;
    assert_eq!(self_counts(&one_span(largest), "measureme")["a"], largest);
    export(&one_span(largest + 1), "measureme")
        .exits(1)
        .notes("48 bits");
}

#[test]
fn self_counts_survive_disorder_loss_and_unfinished_spans() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut file = ProfileFile::counting(&["instructions:u"]);
        let mut threads = ["a", "b", "a"].map(|name| (file.thread(name), 0, Vec::new()));
        // The longest run fills several of measureme's pages.
        for _ in 0..if seed == 0 { 40_000 } else { 300 } {
            let (thread, count, open) = &mut threads[random.usize(..3)];
            *count += random.u64(..3) * random.u64(..100);
            match random.u8(..50) {
                0 => file.lose(*thread),
                1..5 if !open.is_empty() => {
                    file.end(open.remove(random.usize(..open.len())), [*count])
                }
                5..28 if !open.is_empty() => file.end(open.pop().unwrap(), [*count]),
                _ => {
                    let (label, key) = (format!("q{}", random.u8(..9)), Argument::Number(*count));
                    open.push(file.begin_with(*thread, &label, key, [*count]));
                }
            }
        }
        assert_formats_agree_with_summary(&Folder::with("p", file.finish()));
    }
}

#[test]
fn what_is_missing_is_reported_and_marked() {
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let main = file.thread("main");
    let (first, second) = (
        file.begin(main, "first", [0]),
        file.begin(main, "second", [1]),
    );
    file.end(first, [3]);
    file.lose(main);
    file.end(second, [9]);
    file.begin(main, "open", [10]);
    let folder = Folder::with("p", file.cut_short());
    for format in FORMATS {
        (export(&folder, format).exits(0).notes("lost spans: 1;"))
            .notes("unfinished spans: 1;")
            .notes("out of order: 1;")
            .notes("cut short");
    }
    let caveats = Profile::open(folder.path("out"))
        .unwrap()
        .caveats()
        .join("\n");
    assert!(caveats.contains("lost spans: 1;"), "{caveats}");
    assert!(exported(&folder, "svg").contains("lost spans: 1; unfinished spans: 1"));
    let trace = trace(&folder);
    let ends = entries(&trace, "E");
    assert_eq!(ends[0]["args"]["self instructions:u"], "at least 2");
    assert_eq!(ends[0]["args"]["lost"], true);
    assert_eq!(ends[1]["args"]["total instructions:u"], 3);
    assert_eq!(ends[2]["args"]["unfinished"], true);
}

#[test]
fn labels_stay_text_and_stay_distinct() {
    let mut file = ProfileFile::counting(&["<b>\"e\"\x01;"]);
    let main = file.thread("\"\x1b\u{9b}");
    for (label, start) in AWKWARD.into_iter().zip((0..).step_by(10)) {
        let span = file.begin_with(main, label, Argument::Text(label), [start]);
        file.end(span, [start + 10]);
    }
    let folder = Folder::with("p", file.finish());
    let expected = Counts::from(AWKWARD.map(|label| (label.to_owned(), 10)));
    assert_eq!(self_counts(&folder, "chrome"), expected);
    for format in ["folded", "measureme"] {
        let counts = self_counts(&folder, format);
        assert_eq!(Vec::from_iter(counts.into_values()), [10; AWKWARD.len()]);
    }
    let data =
        ProfilingData::from_paged_buffer(fs::read(folder.path("out")).unwrap(), None).unwrap();
    assert!(
        data.iter_full()
            .all(|span| span.additional_data == [span.label])
    );
    for format in ["chrome", "folded", "svg"] {
        let text = exported(&folder, format);
        let is_active =
            |c: char| c.is_control() && !"\n\t".contains(c) || "\u{202e}\u{ffff}".contains(c);
        assert_eq!(text.chars().find(|c| is_active(*c)), None, "{format}");
    }

    let ours = frames(&exported(&folder, "svg"));
    for label in [
        "a;b",
        "pass 2",
        "# c",
        "a_[k]",
        "<script>&amp;]]>",
        r"a\u{a}b",
    ] {
        assert!(
            ours.iter()
                .any(|frame| frame.starts_with(&format!("{label} (10 <b>"))),
            "{label}: {ours:#?}"
        );
    }
    let mut theirs = Vec::new();
    let folded = exported(&folder, "folded");
    inferno::flamegraph::from_lines(&mut Default::default(), folded.lines(), &mut theirs).unwrap();
    for frames in [ours, frames(str::from_utf8(&theirs).unwrap())] {
        let leaves = frames.iter().filter(|frame| frame.ends_with(", 3.70%)"));
        assert_eq!(BTreeSet::from_iter(leaves).len(), AWKWARD.len());
    }
}

#[test]
fn deep_recursion_exports_in_every_format() {
    const DEPTH: u64 = 100_000;
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let main = file.thread("main");
    let open: Vec<_> = (0..DEPTH)
        .map(|depth| file.begin(main, ["a", "b"][depth as usize % 2], [depth]))
        .collect();
    for (span, count) in open.into_iter().rev().zip(DEPTH..) {
        file.end(span, [count]);
    }
    let folder = Folder::with("p", file.finish());
    assert_formats_agree_with_summary(&folder);
    export(&folder, "svg")
        .exits(0)
        .notes("deeper than 1000 frames: 99,000");
    let shallow = folder.run(["export", "--format", "folded", "--max-depth", "1", "p"]);
    assert_eq!(shallow.stdout, "a 100000\nb 99999\n");
}

#[test]
fn an_empty_profile_exports_but_has_no_flame_graph() {
    let folder = Folder::with("p", ProfileFile::counting(&["instructions:u"]).finish());
    export(&folder, "svg").exits(1).notes("has no spans");
    assert!(!folder.path("out").exists());
    for format in ["chrome", "folded", "measureme"] {
        assert_eq!(self_counts(&folder, format), Counts::new());
    }
    export(&one_span(0), "svg")
        .exits(1)
        .notes("counted any `instructions:u`");
}

#[test]
fn a_failed_export_leaves_the_old_file_and_nothing_else() {
    let folder = compiler();
    let mut bytes = fs::read(folder.path("p")).unwrap();
    let in_last_records = bytes.len() - 30;
    bytes[in_last_records] ^= 1;
    folder.write("p", bytes);
    folder.write("out", "precious");
    for format in FORMATS {
        export(&folder, format).exits(1).notes("damaged");
        assert_eq!(fs::read(folder.path("out")).unwrap(), b"precious");
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
    }
    let elsewhere = one_span(1).run(["export", "--format", "svg", "p", "-o", "no/out"]);
    elsewhere.exits(1).notes("cannot write \"no/out\"");
}

#[cfg(unix)]
#[test]
fn the_output_may_be_a_link_but_never_the_input() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = one_span(5);
    symlink("p", folder.path("soft")).unwrap();
    fs::hard_link(folder.path("p"), folder.path("hard")).unwrap();
    for out in ["p", "./p", "soft", "hard"] {
        (folder
            .run(["export", "--format", "folded", "p", "-o", out])
            .exits(1))
        .notes("is being exported");
    }
    let target = folder.write("target", "old");
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("target", folder.path("out")).unwrap();
    export(&folder, "folded").exits(0);
    assert_eq!(fs::read(&target).unwrap(), b"a 5\n");
    assert_eq!(
        target.metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let folder = one_span(5);
    for format in FORMATS {
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        let run = Run::of(
            folder
                .command()
                .args(["export", "--format", format, "p"])
                .stdout(full),
        );
        run.exits(1).notes("No space left");
    }
}
