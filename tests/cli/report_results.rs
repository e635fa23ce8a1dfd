//! `pmcount report` of saved results.

use std::fs::File;

use serde_json::{Value, json};
use support::profile_file::ProfileFile;

use crate::common::{Folder, Run};
use crate::saved::{self, functions_of, row_of, sort, with_calls, with_functions, with_lines};

const RELEASED: &str = include_str!("../samples/results-v1.json");

fn report_file(content: impl AsRef<[u8]>, options: &str) -> Run {
    Folder::with("saved", content).run(
        ["report", "saved"]
            .into_iter()
            .chain(options.split_whitespace()),
    )
}

fn report(results: &Value, options: &str) -> Run {
    report_file(results.to_string(), options)
}

fn first_event(run: &Run) -> Value {
    run.json()["results"][0]["events"][0].take()
}

#[test]
fn shows_the_summaries() {
    let mut result = sort();
    result["operations"] = 8.into();
    result["notes"] = json!(["a note"]);
    result["unfinished"] = "it panicked".into();
    for (options, figures) in [
        ("", "125     125  125"),
        ("--markdown", "| 125 | 125 | 125 |"),
        ("--json", "\"min\": 125,"),
    ] {
        let run = report(&result, options)
            .exits(0)
            .prints(figures)
            .prints("a note")
            .prints("it panicked");
        assert!(!run.stdout.contains("tree::"));
        report_file(RELEASED, options)
            .exits(0)
            .prints("instructions:u");
    }
}

#[test]
fn functions_that_are_cut_off_still_add_up() {
    let page = include_str!("../../docs/benchmarks.md");
    let shown = saved::shown_in(page, "report old.json --by-function --top 2");
    assert_eq!(
        report(&sort(), "--by-function --top 2").exits(0).stdout,
        shown
    );
    report(&sort(), "--by-function --top 3 --markdown")
        .prints("| 100 | 10.0% | CPU-dependent | `memcpy` |\n| 50 | 5.0% |  | (1 other) |\n");
    assert_eq!(
        first_event(&report(&sort(), "--by-function --top 1 --json"))["functions"],
        json!({"list": [{"name": "tree::walk", "count": 450, "cpu_dependent": false}], "others": {"number": 3, "count": 550}})
    );
    let run = report(&saved::huge(2), "--by-function").exits(0);
    assert_eq!(row_of(&run.stdout, "(99,950 others)")[0], "199,900");
}

#[test]
fn calls_and_inclusive_counts_are_per_operation() {
    let mut result = with_calls(8);
    result["operations"] = 2.into();
    functions_of(&mut result)["iterations"] = 2.into();
    let run = report(&result, "--by-function").exits(0);
    assert_eq!(row_of(&run.stdout, "leaf"), ["60", "96.0%", "2", "60"]);
    assert_eq!(
        row_of(&run.stdout, "main"),
        ["2.50", "4.0%", "0.25", "62.50"]
    );
}

#[test]
fn lines_come_with_their_inlined_functions() {
    let run = report(&with_lines(7, 85), "--lines --top 1").exits(0);
    assert_eq!(row_of(&run.stdout, "7"), ["85"]);
    assert_eq!(row_of(&run.stdout, "(1 other line)"), ["10"]);
    assert_eq!(
        first_event(&report(&with_lines(7, 85), "--lines --json"))["functions"]["list"][0]["lines"]
            ["list"][0],
        json!({"file": "lib.rs", "line": 7, "inlined": ["outer", "inner"], "count": 85})
    );
    report(&sort(), "--lines").exits(0).notes("`debuginfo`");
}

#[test]
fn an_empty_region_has_a_total_of_zero() {
    let run = report(&with_functions("a", &[]), "--by-function").exits(0);
    assert_eq!(row_of(&run.stdout, "(total)"), ["0", "-"]);
}

#[test]
fn the_lack_of_functions_is_explained() {
    report_file(RELEASED, "--by-function")
        .exits(1)
        .notes("only translated events");
    let mut earlier = with_functions("earlier", &[]);
    *functions_of(&mut earlier) = Value::Null;
    report(&earlier, "--by-function")
        .exits(1)
        .notes("an earlier pmcount");
    report(&json!([sort(), earlier]), "--by-function")
        .exits(0)
        .prints("tree::walk")
        .notes("of `earlier` has no functions");
    report(&json!([]), "").exits(1).notes("holds no results");
}

#[test]
fn options_for_the_other_kind_of_file_are_refused() {
    report(&sort(), "--tree")
        .exits(1)
        .notes("--tree needs a profile");
    let profile = || ProfileFile::counting(&["instructions:u"]).finish();
    report_file(profile(), "--by-function")
        .exits(1)
        .notes("counts by label");
    report_file(profile(), "--markdown")
        .exits(1)
        .notes("needs saved results");
}

#[test]
fn names_stay_text() {
    let name = "<A>|\n\u{1b}";
    let mut result = with_functions(name, &[(name, 1)]);
    functions_of(&mut result)["list"][0]["lines"] =
        json!([{"file": name, "line": 1, "inlined": [name], "count": 1}]);
    for (options, escaped) in [
        ("--lines", "<A>|\\n\\u{1b}"),
        ("--lines --markdown", "&#60;A&#62;&#124;&#92;n"),
    ] {
        assert_eq!(report(&result, options).stdout.matches(escaped).count(), 3);
    }
}

#[test]
fn a_file_past_the_size_limit_is_refused() {
    let folder = Folder::new();
    let sparse = File::create(folder.path("saved")).unwrap();
    sparse.set_len((1 << 30) + 1).unwrap();
    folder
        .run(["report", "saved"])
        .exits(1)
        .notes("larger than 1024 MiB");
}
