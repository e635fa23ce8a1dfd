//! Real counts by function, exported and read back by callgrind_annotate.

use std::hint::black_box;
use std::process::Command;

use pmcount::Counter;
use pmcount::bench::{Repeat, Summary};
use serde_json::json;
use support::folder::{Folder, Run};
use support::needs::Need;
use support::{Test, host_trial};

pub fn tests() -> Vec<Test> {
    let tests = [
        host_trial("the_totals_are_the_same", the_totals_are_the_same),
        host_trial("source_lines_are_annotated", source_lines_are_annotated),
    ];
    Vec::from(tests.map(|test| test.needing(Need::CallgrindAnnotate)))
}

#[inline(never)]
fn even(number: u32) -> String {
    match number {
        0 => format!("{:?}", black_box([1, 2])),
        _ => black_box(odd(number - 1)) + "e",
    }
}

#[inline(never)]
fn odd(number: u32) -> String {
    black_box(even(number)) + "o"
}

fn the_totals_are_the_same() {
    for calls in [false, true] {
        let builder = Counter::builder("instructions-translated:u").trace_calls(calls);
        let region = || (even(black_box(5)), odd(black_box(2)));
        let summary = Repeat::with_builder(builder).run(region).unwrap();
        let functions = summary.events()[0].functions().unwrap();
        let folder = exported(&summary);
        let [own, inclusive] =
            ["no", "yes"].map(|it| annotate(&folder, &["--auto=no", &format!("--inclusive={it}")]));
        assert_eq!(rows(&own, "PROGRAM TOTALS"), [functions.total()]);
        assert!(functions.all().len() > 5, "{functions}");
        for function in functions.all() {
            // There is a row for each file that has a part of the function.
            let name = format!(":{}", function.name());
            let sum: u64 = rows(&own, &name).iter().sum();
            let inlined = function
                .lines()
                .iter()
                .filter(|it| !it.inlined().is_empty());
            let inlined: u64 = inlined.map(|it| it.count()).sum();
            assert_eq!(sum, function.count() - inlined, "{name} in {own}");
            if calls {
                let largest = rows(&inclusive, &name).into_iter().max();
                assert_eq!(largest, function.inclusive(), "{name} in {inclusive}");
            }
        }
    }
}

fn source_lines_are_annotated() {
    let lines = json!([
        {"file": "step.rs", "line": 1, "inlined": ["step"], "sites": [[0, 3]], "count": 60},
        {"file": "walk.rs", "line": 2, "count": 10},
    ]);
    let name = "(1) walk\nfn=other";
    let summary = json!({
        "format": "pmcount-results", "version": 1, "name": "a\nevents: B", "runs": 1,
        "events": [{
            "name": "instructions-translated:u", "unit": "count", "min": 70, "median": 70, "max": 70,
            "functions": {"iterations": 1, "files": [{"path": "walk.rs"}], "list": [{"name": name, "count": 70, "lines": lines}]},
        }],
    });
    let folder = exported(&serde_json::from_value(summary).unwrap());
    folder.write("step.rs", "the inlined line\n");
    folder.write(
        "walk.rs",
        "a line that did not run\nits own line\nthe call\n",
    );
    let annotated = annotate(&folder, &["--auto=yes"]);
    assert_eq!(rows(&annotated, "the inlined line"), [60], "{annotated}");
    assert_eq!(rows(&annotated, "its own line"), [10]);
    assert_eq!(rows(&annotated, r":(1) walk\u{a}fn=other"), [10]);
    assert_eq!(rows(&annotated, "=> step.rs:step (inlined) (1x)"), [60]);
    let inclusive = annotate(&folder, &["--auto=no", "--inclusive=yes"]);
    assert_eq!(rows(&inclusive, r":(1) walk\u{a}fn=other"), [70]);
    assert_eq!(rows(&inclusive, ":step (inlined)"), [60]);
}

fn exported(summary: &Summary) -> Folder {
    let folder = Folder::with("results.json", json!(summary).to_string());
    let mut export = Command::new(env!("CARGO_BIN_EXE_pmcount"));
    export.args([
        "export",
        "--format",
        "callgrind",
        "results.json",
        "-o",
        "out",
    ]);
    Run::of(export.current_dir(folder.path(""))).exits(0);
    folder
}

fn annotate(folder: &Folder, options: &[&str]) -> String {
    let mut annotate = Command::new("callgrind_annotate");
    annotate.args(options).args(["--threshold=100", "out"]);
    let run = Run::of(annotate.current_dir(folder.path(""))).exits(0);
    assert_eq!(run.stderr, "");
    run.stdout
}

/// The counts of the rows that end with `ending`.
fn rows(annotated: &str, ending: &str) -> Vec<u64> {
    let rows = annotated
        .lines()
        .filter(|row| row.trim_end().ends_with(ending));
    let count = |row: &str| row.split_whitespace().next()?.replace(',', "").parse().ok();
    rows.filter_map(count).collect()
}
