//! Hits, blocked spans, named parents and `--label`, in every subcommand.

use std::io::Cursor;

use pmcount::profile::Profile;
use serde_json::{Value, json};
use support::profile_file::{
    Argument::{Number, Text},
    ProfileFile, Role, VERSION_OFFSET,
};

use crate::common::Folder;

/// `check(1)` takes `first`, and `check(2)` takes 20 around a `parse` of 5. Both run on a worker, under
/// a span that has ended.
fn build(first: u64) -> Vec<u8> {
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let (main, worker) = (file.thread("main"), file.thread("worker"));
    let build = file.begin(main, "build", [0]);
    let spawn = file.begin(main, "spawn", [10]);
    file.parent(main);
    file.end(spawn, [13]);
    file.hit(main, "check", Some(Number(1)), [20]);
    file.hit(main, "check", Some(Number(1)), [22]);
    let waiting = file.begin_as(Role::Blocked, main, "check", Some(Number(2)), [30]);
    file.end(waiting, [37]);
    file.end(build, [100]);

    let idle = file.begin(worker, "idle", [0]);
    file.under(worker, 0);
    let check = file.begin_with(worker, "check", Number(2), [1]);
    let parse = file.begin_with(worker, "parse", Text("a.rs"), [11]);
    file.end(parse, [16]);
    file.end(check, [26]);
    file.under(worker, 0);
    let check = file.begin_with(worker, "check", Number(1), [26]);
    file.end(check, [26 + first]);
    file.end(idle, [27 + first]);
    file.finish()
}

fn folder() -> Folder {
    let folder = Folder::with("old", build(40));
    folder.write("new", build(50));
    folder
}

/// Each row as its depth, name, calls, hits, self, total and blocked.
fn rows(folder: &Folder, options: &[&str]) -> Vec<String> {
    let report = folder
        .run([&["report", "--json"], options].concat())
        .exits(0)
        .json();
    let rows = report
        .get("rows")
        .unwrap_or(&report["spans"])
        .as_array()
        .unwrap();
    let row = |row: &Value| {
        let name = ["label", "argument", "thread"]
            .iter()
            .find_map(|key| row.get(key))
            .unwrap();
        let [own, total, blocked] = ["self", "total", "blocked"]
            .map(|key| row[key]["instructions:u"].as_u64().unwrap_or(0));
        let indent = " ".repeat(row["depth"].as_u64().unwrap_or(0) as usize);
        format!(
            "{indent}{name} {} {} {own} {total} {blocked}",
            row["calls"], row["hits"]
        )
        .replace('"', "")
    };
    rows.iter().map(row).collect()
}

#[test]
fn hits_and_blocked_amounts_stand_beside_calls() {
    let folder = folder();
    let report = folder.run(["report", "old"]).exits(0);
    assert_eq!(
        report.row("label"),
        [
            "label", "calls", "hits", "self", "total", "share", "blocked"
        ]
    );
    assert_eq!(
        report.row("check"),
        ["check", "2", "2", "67", "72", "40.1%", "7"]
    );
    assert_eq!(
        rows(&folder, &["old", "--by-argument"])[..4],
        [
            "build 1 0 90 100 0",
            "check 2 2 67 72 7",
            " 1 1 2 40 40 0",
            " 2 1 0 27 32 7"
        ]
    );
    assert_eq!(
        rows(&folder, &["old", "--by-argument", "--by-thread"])[..5],
        [
            "0 2 2 100 100 7",
            " build 1 0 90 100 0",
            " check 0 2 7 7 7",
            "  2 0 0 7 7 7",
            "  1 0 2 0 0 0"
        ]
    );
}

#[test]
fn a_span_goes_under_the_parent_that_it_names() {
    let folder = folder();
    assert_eq!(
        rows(&folder, &["old", "--tree"]),
        [
            "build 1 0 90 165 0",
            " spawn 1 0 3 68 0",
            "  check 2 0 60 65 0",
            "   parse 1 0 5 5 0",
            " check 0 2 7 7 7",
            "idle 1 0 2 2 0"
        ]
    );
    assert_eq!(
        folder
            .run(["export", "-f", "folded", "old"])
            .exits(0)
            .stdout,
        "build 90\nbuild;check 7\nbuild;spawn 3\nbuild;spawn;check 60\nbuild;spawn;check;parse 5\nidle 2\n"
    );
}

#[test]
fn exports_carry_hits_and_blocked_spans() {
    let folder = folder();
    folder
        .run(["export", "-f", "measureme", "old", "-o", "mm"])
        .exits(0);
    assert_eq!(rows(&folder, &["mm"]), rows(&folder, &["old"]));
    let trace = folder
        .run(["export", "-f", "chrome", "old"])
        .exits(0)
        .json();
    let checks: Vec<_> = (trace["traceEvents"].as_array().unwrap().iter())
        .filter(|entry| entry["name"] == "check")
        .map(|entry| json!([entry["ph"], entry["ts"], entry["cat"], entry["args"]]))
        .collect();
    assert_eq!(
        checks,
        [
            json!(["i", 20, "hit", {"argument": 1}]),
            json!(["i", 22, "hit", {"argument": 1}]),
            json!(["B", 30, "blocked", {"argument": 2}]),
            json!(["B", 1, null, {"argument": 2, "parent": "spawn"}]),
            json!(["B", 26, null, {"argument": 1, "parent": "spawn"}]),
        ]
    );
}

#[test]
fn a_reader_that_does_not_ask_for_hits_gets_whole_intervals() {
    let mut profile = Profile::from_reader(Cursor::new(build(40))).unwrap();
    let mut intervals = Vec::new();
    while let Some(record) = profile.next_record().unwrap() {
        intervals.extend((record.thread() == 0).then(|| record.interval()[0]));
    }
    assert_eq!(
        intervals,
        [None, Some(10), Some(3), Some(17), Some(7), Some(63)]
    );
    let noise = folder().run(["aggregate", "--json", "old", "new"]).json();
    assert_eq!(noise["divergences"], json!([]));
}

#[test]
fn diff_names_the_argument_that_rose() {
    let folder = folder();
    let diff = |limit| {
        folder.run([
            "diff",
            "--by-argument",
            "--json",
            "old",
            "new",
            "--max-increase",
            limit,
        ])
    };
    let report = diff("20%").exits(3).json();
    let changes = report["events"][0]["changes"].as_array().unwrap();
    assert_eq!(
        (&changes[0]["label"], changes[0]["change"].as_f64()),
        (&json!("check(1)"), Some(10.0))
    );
    let names: Vec<_> = changes[1..].iter().map(|it| &it["label"]).collect();
    assert_eq!(names, ["build", "check(2)", "idle", "parse(a.rs)", "spawn"]);
    diff("check(2)=0").exits(0);
    diff("check(*)=9").exits(3);
    folder
        .run(["diff", "old", "new", "--max-increase", "20%"])
        .exits(0);
}

#[test]
fn two_profiles_give_a_differential_flame_graph() {
    let folder = folder();
    let mut other = ProfileFile::counting(&["branches:u", "instructions:u"]);
    let main = other.thread("main");
    other.span(main, "gone", [0, 0], [1, 8]);
    other.span(main, "idle", [1, 8], [2, 11]);
    folder.write("other", other.finish());
    let export = |format, old, new| folder.run(["export", "-f", format, "--baseline", old, new]);
    (export("folded", "old", "new").exits(0)).prints("\nbuild;spawn;check 60 70\n");
    (export("folded", "other", "new").exits(0)).prints("\ngone 8 0\nidle 3 2\n");
    (export("svg", "old", "new").exits(0))
        .prints("177 in all; 167 in the baseline")
        .prints("+5.65%");
    (export("svg", "old", "other").exits(1)).notes("old has no event `branches:u`");
    let results = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/results-v1.json");
    export("svg", results, "new")
        .exits(1)
        .notes("holds saved results");
}

#[test]
fn a_filter_keeps_the_counts_of_its_labels() {
    let folder = folder();
    let filter = ["--label", "b*", "--label", "check"];
    let with = |arguments: &[&'static str]| [arguments, &filter].concat();
    for view in [&["old"][..], &["old", "--by-argument"]] {
        let kept = rows(&folder, &with(view));
        assert_eq!(kept, rows(&folder, view)[..2 * view.len()]);
    }
    assert_eq!(
        rows(&folder, &with(&["old", "--tree"])),
        ["build 1 0 90 157 0", " check 2 2 67 67 7"]
    );
    let folded = folder.run(with(&["export", "-f", "folded", "old"]));
    assert_eq!(folded.exits(0).stdout, "build 90\nbuild;check 67\n");
    let gate = |label| {
        folder.run([
            "diff",
            "old",
            "new",
            "--max-increase",
            "0",
            "--label",
            label,
        ])
    };
    gate("build").exits(0);
    gate("ch*").exits(3);
}

#[test]
fn a_filter_that_matches_nothing_is_an_error() {
    let folder = folder();
    let results = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/results-v1.json");
    for command in [
        &["report"][..],
        &["diff", "old"],
        &["export", "-f", "svg"],
        &["export", "-f", "chrome", "-o", "out"],
    ] {
        let run =
            |file| folder.run([command, &[file, "--label", "check", "--label", "Parse"]].concat());
        run("new").exits(1).notes("no label matches `Parse`");
        run(results).exits(1).notes("--label needs a profile");
    }
    assert!(!folder.path("out").exists());
}

#[test]
fn arguments_count_recursion_once_at_any_depth() {
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let main = file.thread("main");
    let spans: Vec<_> = (0..80)
        .map(|at| file.begin_with(main, "f", Number(at % 40), [at]))
        .collect();
    // In the order in which they began, so each argument's stretch lasts for 120.
    (80..)
        .zip(spans)
        .for_each(|(at, span)| file.end(span, [at]));
    let rows = rows(&Folder::with("p", file.finish()), &["p", "--by-argument"]);
    assert_eq!(rows.len(), 41);
    assert!(
        rows[1..].iter().all(|row| row.ends_with(" 120 0")),
        "{rows:?}"
    );
}

#[test]
fn new_records_that_are_out_of_place_are_damage() {
    let mut first_version = build(40);
    first_version[VERSION_OFFSET] = 1;
    let start = |finish: fn(&mut ProfileFile, _)| {
        let mut file = ProfileFile::counting(&["instructions:u"]);
        let main = file.thread("main");
        file.parent(main);
        finish(&mut file, main);
        file.finish()
    };
    for (bytes, message) in [
        (first_version, "unknown kind"),
        (
            start(|file, main| file.under(main, 1)),
            "parent that was never defined",
        ),
        (
            start(|file, main| _ = file.raw_record(main, 3 << 27, None, [0])),
            "never defined",
        ),
        (
            start(|file, main| {
                file.end_thread(main);
                file.parent(main)
            }),
            "not running",
        ),
    ] {
        Folder::with("p", bytes)
            .run(["report", "p"])
            .exits(1)
            .notes(message);
    }
}
