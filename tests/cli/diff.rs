//! `pmcount diff`.

mod functions;
mod identity;
mod limits;
mod means;
mod reading;
mod strict;
mod unchecked;

use serde_json::{Value, json};
use support::profile_file::{self, Event, ProfileFile, Thread};

use crate::common::{Folder, Run};

const EVENT: &str = "instructions:u";

fn unfinished_file(spans: &[(&str, u64)]) -> ProfileFile {
    let mut file = ProfileFile::counting(&[EVENT]);
    let (main, mut clock) = (file.thread("main"), 0);
    for (label, count) in spans {
        file.span(main, label, [clock], [clock + count]);
        clock += count;
    }
    file
}

fn profile(spans: &[(&str, u64)]) -> Vec<u8> {
    unfinished_file(spans).finish()
}

fn one_span(events: &[Event<'_>], counts: &[u64]) -> Vec<u8> {
    let mut file = ProfileFile::new(events);
    let main = file.thread("main");
    file.span(main, "a", vec![0; counts.len()], counts);
    file.finish()
}

fn result(name: &str, min: impl Into<Value>, operations: Option<u64>) -> Value {
    let min = min.into();
    json!({"format": "pmcount-results", "version": 1, "name": name, "runs": 5, "operations": operations,
        "events": [{"name": EVENT, "unit": "count", "min": min, "median": min, "max": u64::MAX}]})
}

fn diff(old: impl AsRef<[u8]>, new: impl AsRef<[u8]>, options: &str) -> Run {
    let folder = Folder::with("old", old);
    folder.write("new", new);
    folder.run(
        ["diff", "old", "new"]
            .into_iter()
            .chain(options.split_whitespace()),
    )
}

fn gate(old: impl AsRef<[u8]>, new: impl AsRef<[u8]>, limit: &str) -> Run {
    diff(old, new, &format!("--max-increase {limit}"))
}

fn gate_results(old: &Value, new: &Value, limit: &str) -> Run {
    gate(old.to_string(), new.to_string(), limit)
}

#[test]
fn lists_changes_largest_first_with_new_and_vanished_labels() {
    let old = profile(&[("same", 9), ("up", 1000), ("gone", 700), ("split", 8)]);
    let new = profile(&[
        ("born", 30),
        ("up", 600),
        ("up", 600),
        ("same", 9),
        ("split", 4),
        ("split", 4),
    ]);
    let run = diff(&old, &new, "").exits(0).prints("1 of 5 unchanged");
    assert_eq!(
        run.row("up"),
        ["up", "1,000", "1,200", "+200", "+20.00%", "1 → 2"]
    );
    assert_eq!(
        run.row("gone"),
        ["gone", "700", "0", "-700", "-100.00%", "1 → 0", "vanished"]
    );
    assert_eq!(
        run.row("born"),
        ["born", "0", "30", "+30", "-", "0 → 1", "new"]
    );
    assert_eq!(run.stderr, "");

    let report = diff(&old, &new, "--json --max-increase 100")
        .exits(3)
        .json();
    assert_eq!(
        (&report["format"], &report["version"], &report["outcome"]),
        (&json!("pmcount-diff"), &json!(1), &json!("exceeded"))
    );
    let changes = report["events"][0]["changes"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(changes.iter().map(|it| &it["label"])),
        ["gone", "up", "born", "split", "same"]
    );
    assert_eq!(
        changes[1],
        json!({"label": "up", "presence": "both", "change": 200, "percent": 20.0, "outcome": "exceeded",
        "old": {"value": 1000, "calls": 1}, "new": {"value": 1200, "calls": 2}})
    );
    diff(&old, &new, "--top 1 --max-increase 100")
        .exits(3)
        .prints("over the limit")
        .prints("2 more not shown");
}

#[test]
fn a_rise_of_just_the_limit_passes_and_one_more_fails() {
    let huge = 10_u64.pow(18);
    for (old, most, limit) in [
        (1000, 1010, "1%"),
        (1000, 1007, "0.7%"),
        (huge, huge + huge / 100, "1%"),
        (huge, huge + 500, "500"),
        (5, 5, "0"),
        (0, 0, "1000%"),
        (0, 500, "500"),
    ] {
        for (new, status) in [(most, 0), (most + 1, 3)] {
            gate(profile(&[("a", old)]), profile(&[("a", new)]), limit).exits(status);
        }
    }
}

#[test]
fn a_new_label_rises_from_zero() {
    for (limit, status) in [("50%", 3), ("19", 3), ("20", 0)] {
        gate(
            profile(&[("a", 900)]),
            profile(&[("a", 1), ("b", 20)]),
            limit,
        )
        .exits(status);
    }
}

#[test]
fn nonsense_limits_are_usage_errors() {
    for limit in [
        "-1",
        "-1%",
        "%",
        ".",
        "nan",
        "inf%",
        "1e3",
        "1%%",
        "1_",
        "1%+2%",
        "1+2",
        "1%+",
        "a=",
        "+5",
        "5km",
        "1.2.3",
        &"9".repeat(65),
    ] {
        gate(profile(&[]), profile(&[]), limit)
            .exits(2)
            .notes("expected a percentage");
    }
}

#[test]
fn different_events_are_refused_by_name() {
    let (old, new) = (
        profile(&[("a", 1)]),
        one_span(&[Event::hardware("cycles:u")], &[1]),
    );
    diff(&old, new, "")
        .exits(1)
        .notes("old has `instructions:u`, and new has `cycles:u`");
    let both = one_span(
        &[Event::hardware("cycles:u"), Event::corrected(EVENT)],
        &[50, 3],
    );
    diff(&old, &both, "").exits(1).notes("--event");
    assert_eq!(
        diff(&old, &both, "--event instructions").exits(0).row("a")[3],
        "+2"
    );
    diff(&old, &both, "--event cycles:u")
        .exits(1)
        .notes("old has no event `cycles:u`");
}

#[test]
fn every_count_is_gated_and_times_only_alone_or_by_name() {
    let events = [
        Event::time("wall-time"),
        Event::corrected(EVENT),
        Event::hardware("cycles:u"),
    ];
    let old = one_span(&events, &[100, 100, 100]);
    let slower = one_span(&events, &[900, 100, 100]);
    gate(&old, &slower, "1%").exits(0).prints("(not gated)");
    gate(&old, &slower, "1% --event wall-time,cycles").exits(3);
    gate(&old, one_span(&events, &[100, 100, 102]), "1%").exits(3);
    gate(
        one_span(&events[..1], &[100]),
        one_span(&events[..1], &[102]),
        "1%",
    )
    .exits(3);
}

#[test]
fn the_gate_does_not_pass_on_what_a_profile_lacks() {
    let whole = profile(&[("a", 100), ("b", 100)]);
    let start = || unfinished_file(&[("a", 100)]);
    let (mut lost, mut open) = (start(), start());
    let span = lost.begin(Thread(0), "b", [100]);
    lost.lose(Thread(0));
    lost.end(span, [900]);
    open.begin(Thread(0), "b", [100]);
    for (flawed, reason) in [
        (lost.finish(), "1 lost a counter"),
        (open.finish(), "1 did not finish"),
        (start().cut_short(), "cut short"),
        (profile(&[]), "nothing in common"),
    ] {
        gate(&whole, &flawed, "1000")
            .exits(1)
            .notes(reason)
            .prints("Undecided");
        gate(&flawed, &whole, "1000").exits(1).notes(reason);
        diff(&whole, &flawed, "").exits(0).notes(reason);
    }
    let run = gate(&whole, unfinished_file(&[("a", 200)]).cut_short(), "1%").exits(3);
    assert_eq!(
        run.row("a"),
        ["a", "100", "≥200", "-", "-", "1", "over the limit"]
    );
}

#[test]
fn results_compare_their_least_run_per_operation() {
    let old = result("sort", 1000, Some(3));
    gate_results(&old, &json!([result("sort", 2020, Some(6))]), "1%").exits(0);
    let run = gate_results(&old, &result("sort", 2021, Some(6)), "1%").exits(3);
    assert_eq!(
        run.row("sort")[1..6],
        ["333.33", "336.83", "+3.50", "+1.05%", "3 → 6"]
    );
    gate_results(&old, &result("sort", 1, None), "1%")
        .exits(1)
        .notes("in only one file");
    gate_results(&result("a", 0.1, None), &result("a", 0.101, None), "1%").exits(0);
}

#[test]
fn operations_are_mentioned_only_if_results_give_them() {
    for options in ["", "--markdown"] {
        let printed = |operations| {
            let [old, new] = [10, 20].map(|min| result("a", min, operations).to_string());
            diff(old, new, options).exits(0).stdout
        };
        assert!(!printed(None).contains("operation"));
        assert!(printed(Some(2)).contains("the least run, per operation\n"));
    }
}

#[test]
fn the_gate_does_not_pass_on_what_results_lack() {
    let whole = result("a", 100, None);
    let with = |field: &str, value: Value| {
        let mut changed = whole.clone();
        changed["events"][0][field] = value;
        changed
    };
    let some_missing = with("missing", json!([{"reason": "lost", "runs": 2}]));
    gate_results(&whole, &some_missing, "1%")
        .exits(0)
        .notes("no value in 2 of 5 runs");
    gate_results(&whole, &with("estimated_runs", json!(5)), "1%")
        .exits(1)
        .notes("only an estimate")
        .prints("≈100");
    let mut absent = whole.clone();
    absent["events"] =
        json!([{"name": EVENT, "unit": "count", "missing": [{"reason": "no PMU", "runs": 5}]}]);
    gate_results(&absent, &absent, "1%")
        .exits(1)
        .notes("no PMU");
    gate_results(&whole, &result("b", 100, None), "1%")
        .exits(1)
        .notes("nothing in common");
    gate_results(&whole, &json!([]), "1%")
        .exits(1)
        .notes("holds no results");
    gate_results(&whole, &json!([whole, result("b", 9, None)]), "1%")
        .exits(0)
        .notes("`b` is only in new");
    absent["name"] = "a name cut short...".into();
    gate_results(&whole, &json!([whole, absent]), "1%")
        .exits(1)
        .notes("no PMU");

    let of_cycles = |name: &str| {
        let mut changed = with("name", json!("cycles:u"));
        changed["name"] = name.into();
        changed
    };
    let swapped = json!([of_cycles("a"), result("b", 100, None)]);
    gate_results(&json!([whole, of_cycles("b")]), &swapped, "1%")
        .exits(1)
        .notes("the events of `a` differ");
}

#[test]
fn results_with_one_name_are_paired_in_order() {
    let results = |mins: &[u64]| Value::from_iter(mins.iter().map(|min| result("a", *min, None)));
    let run = gate_results(&results(&[10, 500]), &results(&[20, 500]), "5")
        .exits(3)
        .notes("paired in order");
    assert_eq!(run.row("a")[3], "+10");
    gate_results(&results(&[500, 10]), &results(&[500, 20]), "5")
        .exits(3)
        .prints("a (2)");
    gate_results(&results(&[500, 10]), &results(&[20]), "5").exits(1);
}

#[test]
fn unfit_files_are_refused_with_the_cause() {
    let sample = include_str!("../samples/results-v1.json");
    diff(sample, sample, "").exits(0);
    diff(sample, profile(&[]), "")
        .exits(1)
        .notes("new is a profile and old holds saved results");
    diff(sample, &sample[..200], "")
        .exits(1)
        .notes("\"new\" as saved results");
    diff(
        sample,
        sample.replace("\"version\": 1", "\"version\": 2"),
        "",
    )
    .exits(1)
    .notes("newer pmcount");
    diff("", sample, "").exits(1).notes("it is empty");
    diff("some text that is no profile", sample, "")
        .exits(1)
        .notes("profile");
}

#[test]
fn another_cpu_gives_a_warning() {
    const HEADER: usize = 16;
    let old = profile(&[("a", 1)]);
    let length = u32::from_le_bytes(old[HEADER + 8..][..4].try_into().unwrap()) as usize;
    let (header, rest) = old[HEADER + 24..].split_at(length);
    let mut header = header.to_vec();
    header[12] = b'B';
    let new = [
        &old[..HEADER],
        &profile_file::chunk(profile_file::kind::HEADER, 0, &header),
        rest,
    ]
    .concat();
    gate(&old, new, "0")
        .exits(0)
        .notes("old is from Test CPU, and new from Best CPU");
}

#[test]
fn labels_stay_text() {
    let label = "a|`b`\n<i>@c\u{1b}";
    let (old, new) = (
        profile(&[(label, 1), ("type_of", 1)]),
        profile(&[(label, 3), ("type_of", 2)]),
    );
    diff(&old, &new, "--markdown --max-increase 1")
        .exits(3)
        .prints("**Failed: 1 figure rose by more than 1.**")
        .prints(
            "\n| <code>a&#124;&#96;b&#96;&#92;n&#60;i&#62;&#64;c&#92;u&#123;1b&#125;</code> | 1 | \
             3 | +2 |",
        )
        .prints("\n| `type_of` | 1 | 2 | +1 | +100.00% | 1 |  |\n");
    diff(&old, &new, "").prints("a|`b`\\n<i>@c\\u{1b}");
    assert_eq!(
        diff(&old, &new, "--json").json()["events"][0]["changes"][0]["label"],
        label
    );
}
