//! Several profiles, and folders of them.

use serde_json::json;
use support::profile_file::{Argument, ProfileFile};

use crate::common::Folder;

fn profile(event: &str, outer: &str, parse: u64) -> ProfileFile {
    let mut file = ProfileFile::counting(&[event]);
    let main = file.thread(outer);
    let outer = file.begin(main, outer, [0]);
    let span = file.begin_with(main, "parse", Argument::Text("lib.rs"), [1]);
    file.end(span, [1 + parse]);
    file.hit(main, "parse", None, [1 + parse]);
    file.end(outer, [100]);
    file
}

fn build() -> Folder {
    let folder = Folder::with("notes.txt", "not a profile");
    folder.write("._a.pmprof", "not a profile");
    folder.write("a.pmprof", profile("instructions:u", "a", 10).finish());
    folder.write("B.PMPROF", profile("instructions:u", "b", 30).finish());
    folder
}

#[test]
fn files_and_folders_add_up_with_each_file_once() {
    let folder = build();
    for paths in [&["a.pmprof", "B.PMPROF"][..], &["."], &["a.pmprof", "./"]] {
        let run = folder
            .run([&["report", "--by-argument"], paths].concat())
            .exits(0);
        assert_eq!(run.row("parse"), ["parse", "2", "2", "40", "40", "20.0%"]);
        assert_eq!(run.row("lib.rs"), ["lib.rs", "2", "0", "40", "40", "20.0%"]);
        assert_eq!(run.stderr.contains("counts once"), paths.contains(&"./"));
        run.prints("4 spans on 2 threads in 2 files");
    }
    (folder.run(["report", "--by-thread", "."]))
        .prints("thread 0 (b,")
        .prints("thread 1 (a,");
}

#[test]
fn by_file_gives_each_its_rows() {
    let folder = build();
    let run = folder.run(["report", "--by-file", "a.pmprof", "B.PMPROF"]);
    assert_eq!(run.row("B.PMPROF")[1..], ["2", "1", "100", "100", "50.0%"]);
    let report = (folder.run([
        "report",
        "--by-file",
        "--tree",
        "--json",
        "a.pmprof",
        "B.PMPROF",
    ]))
    .json();
    assert_eq!(
        report["files"][1],
        json!({"path": "B.PMPROF", "process_id": 4242, "threads": 1})
    );
    let rows: Vec<_> = (report["rows"].as_array().unwrap().iter())
        .map(|row| {
            json!([
                row.get("file").unwrap_or(&row["label"]),
                row["depth"],
                row["total"]["instructions:u"]
            ])
        })
        .collect();
    assert_eq!(
        json!(rows),
        json!([
            [0, 0, 100],
            ["a", 1, 100],
            ["parse", 2, 10],
            [1, 0, 100],
            ["b", 1, 100],
            ["parse", 2, 30]
        ])
    );
}

#[test]
fn a_file_that_cannot_be_added_is_named() {
    let folder = build();
    let report = |other| folder.run(["report", "a.pmprof", other]);
    folder.write("cut", profile("instructions:u", "c", 1).cut_short());
    report("cut")
        .exits(0)
        .notes("cut: the profile is cut short");
    folder.write("other", profile("branches:u", "c", 1).finish());
    report("other")
        .exits(1)
        .notes("\"other\", which has `branches:u`");
    report("notes.txt").exits(1).notes("\"notes.txt\"");
    report("missing").exits(1).notes("\"missing\"");
    let results = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/results-v1.json");
    report(results).exits(1).notes("give files of one kind");
    std::fs::create_dir(folder.path("empty")).unwrap();
    report("empty")
        .exits(1)
        .notes("has no file that ends in .pmprof");
}

#[test]
fn diff_adds_a_folder_up_and_aggregate_takes_it_as_runs() {
    let folder = build();
    std::fs::create_dir(folder.path("new")).unwrap();
    folder.write("new/a.pmprof", profile("instructions:u", "a", 10).finish());
    (folder.run(["export", "new", "-f", "folded"]).exits(0)).prints("a;parse 10");
    (folder.run(["export", ".", "-f", "folded"]).exits(1)).notes("has several profiles");
    (folder.run(["aggregate", "new"]).exits(2)).notes("two or more");
    assert_eq!(
        folder.run(["aggregate", ".", "--json"]).json()["runs"],
        json!(["./B.PMPROF", "./a.pmprof"])
    );

    let gate = || folder.run(["diff", ".", "new", "--max-increase=parse=5"]);
    folder.write("new/b.pmprof", profile("instructions:u", "b", 36).finish());
    assert_eq!(
        gate().exits(3).row("parse")[..4],
        ["parse", "40", "46", "+6"]
    );
    folder.write(
        "new/b.pmprof",
        profile("instructions:u", "b", 30).cut_short(),
    );
    assert_eq!(gate().exits(1).row("parse")[..3], ["parse", "40", "≥40"]);
    folder.write("new/b.pmprof", profile("branches:u", "b", 30).finish());
    gate().exits(1).notes("their events differ");
}

#[test]
fn a_report_shows_only_the_chosen_events_of_a_profile() {
    let mut file =
        ProfileFile::counting(&["instructions:u", "cpu/event=1,umask=2/u", "branches:u"]);
    let main = file.thread("main");
    let span = file.begin(main, "parse", [0, 0, 0]);
    file.end(span, [10, 20, 30]);
    let folder = Folder::with("a", file.finish());
    let arguments = ["report", "a", "-e", "branches,cpu/event=1,umask=2/u"];
    let run = folder.run(arguments).exits(0);
    assert_eq!(
        run.row("parse")[2..],
        ["20", "20", "100.0%", "30", "30", "100.0%"]
    );
    let report = folder.run([&arguments[..], &["--json"]].concat()).json();
    assert_eq!(
        report["spans"][0]["self"],
        json!({"cpu/event=1,umask=2/u": 20, "branches:u": 30})
    );
}
