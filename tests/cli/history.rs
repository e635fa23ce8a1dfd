//! The results of several commits or runs.

use serde_json::{Value, json};

use crate::common::{Folder, Run};
use crate::saved::{TRANSLATED, with_functions};

/// All commits have one date, as after a rebase.
fn at_commit(number: usize, name: &str, count: u64) -> Value {
    let mut result = with_functions(name, &[("main", count)]);
    result["origin"] = json!({
        "commit": format!("c{number}"), "ancestors": 2 * number, "tree": "clean",
        "subject": "<b>|\u{1b}[1m", "committed": "2026-01-01T00:00:00Z", "compiler": "rustc 1.90.0",
    });
    result
}

/// A file for each count of the benchmark `a`, named so that the newest sorts first. 0 is a failure.
fn history(counts: &[u64]) -> Folder {
    let folder = Folder::new();
    for (at, &count) in counts.iter().enumerate() {
        let mut result = at_commit(at + 1, "a", count.max(1));
        if count == 0 {
            result["unfinished"] = json!("it panicked");
        }
        let results = json!([result, at_commit(at + 1, "b", 500)]);
        folder.write(&format!("{}.json", 9 - at), results.to_string());
    }
    folder
}

fn gate(counts: &[u64]) -> Run {
    history(counts).run(["export", ".", "-f", "html", "--max-increase", "1%"])
}

fn rises(counts: &[u64]) -> Vec<[u64; 2]> {
    let report = history(counts)
        .run(["report", ".", "--json"])
        .exits(0)
        .json();
    let rises = report["rises"].as_array().unwrap().iter();
    (rises.map(|it| ["from", "to"].map(|end| it[end].as_u64().unwrap()))).collect()
}

#[test]
fn a_report_shows_each_change_in_the_order_of_the_commits() {
    let folder = history(&[1000, 1000, 2000, 1500]);
    let run = folder.run(["report", "."]).exits(0);
    assert_eq!(run.row("a"), ["a", "c1", "1,000"]);
    assert_eq!(run.row("b"), ["b", "c1", "500"]);
    assert!(
        run.stdout
            .contains("c3      2,000  +1,000  +100.00%  over the limit\n"),
        "{}",
        run.stdout
    );
    assert!(!run.stdout.contains('\u{1b}'));
    run.prints("-500")
        .prints("No limit was given, but a figure rose by more than 1%+20 at c3.");

    let series = &folder.run(["report", ".", "--json"]).json()["series"][0];
    assert_eq!(
        *series,
        json!({"name": "a", "event": TRANSLATED, "figures": [1000, 1000, 2000, 1500]})
    );
    for arguments in [
        &["report", ".", "--markdown"][..],
        &["export", ".", "-f", "html"],
    ] {
        assert!(!folder.run(arguments).exits(0).stdout.contains("<b>"));
    }
}

#[test]
fn a_rise_is_found_after_a_fall_across_a_gap_and_in_small_steps() {
    assert_eq!(rises(&[2000, 1000, 1500, 1500]), [[1, 2]]);
    assert_eq!(rises(&[1000, 0, 0, 2000]), [[0, 3]]);
    assert_eq!(rises(&[1000, 1020, 1040, 1060]), [[0, 2]]);
    assert_eq!(rises(&[1000, 1020, 1040, 1020]), [[0; 2]; 0]);
}

#[test]
fn a_gap_at_either_end_passes_no_gate() {
    gate(&[1000, 0, 1000]).exits(0).prints("Passed");
    gate(&[1000, 1000, 0])
        .exits(1)
        .notes("c3 comes last and has no figure for `a`");
    gate(&[0, 2000, 2000]).exits(1).notes("c1 comes first");
    gate(&[1000, 2000, 0])
        .exits(3)
        .prints("Failed: a figure rose by more than 1% at c2.");
}

#[test]
fn results_with_no_origin_stay_in_the_given_order() {
    let folder = Folder::with("z", with_functions("a", &[("main", 100)]).to_string());
    folder.write("y", with_functions("a", &[("main", 90)]).to_string());
    let run = folder.run(["report", "z", "y"]).exits(0);
    assert_eq!(run.row("a"), ["a", "z", "100"]);
    run.prints("-10.00%");
}

#[test]
fn another_compiler_is_named() {
    let folder = history(&[1000]);
    let later = at_commit(2, "a", 1000).to_string().replace("1.90", "1.91");
    folder.write("later.json", later);
    let words = "the compilers differ, which can change counts: rustc 1.90.0, then rustc 1.91.0";
    (folder.run(["diff", "9.json", "later.json"]).exits(0)).notes(words);
    folder.run(["report", "."]).exits(0).notes(words);
    assert_eq!(folder.run(["diff", "9.json", "9.json"]).stderr, "");
}
