//! The saved form of a summary.

use pmcount::Unit;
use pmcount::bench::{Repeat, Summary};
use serde_json::{Value, json};

/// Never change this file: every release must open it.
const VERSION_1: &str = include_str!("../samples/results-v1.json");

fn samples() -> [Summary; 2] {
    serde_json::from_str(VERSION_1).unwrap()
}

/// Loads the first sample after an edit, with its keys sorted so that `version` comes last.
fn edited(edit: impl FnOnce(&mut Value)) -> serde_json::Result<Summary> {
    let mut saved = serde_json::from_str::<Value>(VERSION_1).unwrap()[0].take();
    edit(&mut saved);
    saved.sort_all_objects();
    serde_json::from_str(&saved.to_string())
}

#[test]
fn version_1_opens_whole() {
    let written = serde_json::to_value(samples()).unwrap();
    assert_eq!(written, serde_json::from_str::<Value>(VERSION_1).unwrap());

    let [_, extremes] = samples();
    let time = extremes.event("wall-time").unwrap();
    let figures = [time.min(), time.median(), time.max()].map(|it| it.unwrap().as_u64());
    assert_eq!(figures, [None, Some((1 << 53) + 1), Some(u64::MAX)]);
    assert_eq!(time.unit(), Some(Unit::Nanoseconds));
}

#[test]
fn a_new_result_records_its_date_and_compiler_and_keeps_them() {
    let summary = Repeat::new("wall-time").runs(1).run(|| ()).unwrap();
    let saved = json!(summary);
    let [date, compiler] = ["date", "compiler"].map(|it| saved["origin"][it].as_str().unwrap());
    assert!(date > "2026" && date.ends_with('Z') && compiler.starts_with("rustc 1."));

    let mut edited = saved.clone();
    edited["origin"] = json!({"commit": "abc", "tree": "dirty", "date": null, "compiler": "mine"});
    let loaded: Summary = serde_json::from_value(edited.clone()).unwrap();
    assert_eq!((json!(loaded), &loaded), (edited, &summary));
}

#[test]
fn failed_or_unfinished_work_is_kept_shown_and_meets_no_budget() {
    let budget = |summary: &Summary| summary.check_budget("wall-time", u64::MAX);
    let [_, sound] = samples();
    assert!(budget(&sound).is_ok());
    for (field, value, words) in [
        ("failed_runs", json!(1), "failed"),
        (
            "unfinished",
            json!("it crashed"),
            "did not finish: it crashed",
        ),
    ] {
        let mut saved = json!(sound);
        saved[field] = value;
        let loaded: Summary = serde_json::from_value(saved.clone()).unwrap();
        assert_eq!(json!(loaded), saved);
        assert!(loaded.to_string().contains(words), "{loaded}");
        assert!(budget(&loaded).unwrap_err().to_string().contains(words));
    }
}

#[test]
fn a_loaded_summary_prints_all_that_it_holds() {
    let expected = "\
sort: 5 runs of 1,000 operations, per operation
  event                   min  median    max   cv
  instructions:u           12   12.00  12.50   2%
  cycles:u                 ~4      ~5     ~8  25%
  elsewhere/event=0x3c/u    -       -      -    -
  metric                  value
  instructions-per-cycle  ~2.25
  mine                        -
  instructions:u: no value in 1 of 5 runs: the counters were taken away
  cycles:u: multiplexed in 5 of 5 runs, so ~ marks estimates
  elsewhere/event=0x3c/u: no value in 5 of 5 runs: absent
  mine: no value: no run counted both
  note: the figures in this sample are made up";
    assert_eq!(samples()[0].to_string(), expected);
}

/// `main` calls `walk`, which calls itself.
fn functions() -> Value {
    json!({
        "iterations": 1,
        "list": [
            {"name": "walk", "count": 70, "chosen_by": "program", "lines": [
                {"file": "walk.rs", "line": 3, "inlined": ["step"], "count": 60},
                {"file": null, "line": null, "count": 10},
            ]},
            {"name": "main", "count": 30},
        ],
        "call_paths": [
            {"caller": null, "function": 1, "count": 30, "calls": 1},
            {"caller": 0, "function": 0, "count": 50, "calls": 2},
            {"caller": 1, "function": 0, "count": 20, "calls": 4},
        ],
    })
}

#[test]
fn functions_are_saved_and_loaded_whole() {
    let summary = edited(|saved| saved["events"][0]["functions"] = functions()).unwrap();
    // Results of 0.1.0 list no files, and do not know their text.
    let mut expected = functions();
    expected["files"] = json!([{"path": "walk.rs", "hashes": ""}]);
    assert_eq!(json!(summary)["events"][0]["functions"], expected);
    let functions = summary.events()[0].functions().unwrap();
    let totals = functions
        .all()
        .iter()
        .map(|it| (it.calls(), it.inclusive()));
    assert_eq!(
        Vec::from_iter(totals),
        [(Some(6), Some(70)), (Some(1), Some(100))]
    );
    assert_eq!(
        functions.to_string(),
        " 70   70.0%  walk\n 30   30.0%  main\n100  100.0%  total"
    );
}

#[test]
fn functions_that_do_not_add_up_are_refused() {
    for (place, value, words) in [
        ("/iterations", json!(0), "nonzero"),
        ("/list/1/name", json!("walk"), "listed twice"),
        ("/list/1/count", json!(u64::MAX), "64 bits"),
        ("/list/1/count", json!(31), "`main` do not add up"),
        ("/list/0/lines/0/count", json!(61), "`walk` do not add up"),
        ("/call_paths/1/caller", json!(1), "call path 1"),
        ("/call_paths/2/function", json!(2), "call path 2"),
    ] {
        let mut damaged = functions();
        *damaged.pointer_mut(place).unwrap() = value;
        let error = edited(|saved| saved["events"][0]["functions"] = damaged).unwrap_err();
        assert!(error.to_string().contains(words), "{place}: {error}");
    }
}

#[test]
fn unknown_fields_and_units_do_no_harm() {
    let extended = edited(|saved| {
        saved["host"] = json!({"cpu": [1, 2]});
        saved["events"][0]["mean"] = json!(3.5);
    });
    assert_eq!(extended.unwrap(), samples()[0]);

    let joules = edited(|saved| saved["events"][0]["unit"] = json!("J")).unwrap();
    assert_eq!(joules.events()[0].unit(), None);
    assert!(joules.to_string().contains("instructions:u (J)"));
}

#[test]
fn every_text_in_a_file_is_escaped() {
    let places = [
        "/name",
        "/notes/0",
        "/events/0/name",
        "/events/0/unit",
        "/events/0/missing/0/reason",
        "/metrics/1/name",
        "/metrics/1/missing",
    ];
    for place in places {
        let summary = edited(|saved| *saved.pointer_mut(place).unwrap() = json!("a\u{1b}\nb"));
        let table = summary.unwrap().to_string();
        assert!(
            table.contains(r"a\u{1b}\nb") && !table.contains('\u{1b}'),
            "{place}"
        );
    }
}

#[test]
fn another_format_or_version_is_named_whatever_its_shape() {
    for (field, value, words) in [
        ("version", json!(2), "version 2"),
        (
            "format",
            json!("pmcount-report"),
            "not a saved pmcount result",
        ),
    ] {
        let error =
            edited(|saved| (saved[field], saved["events"]) = (value, json!(7))).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let error = serde_json::from_str::<Summary>(r#"{"events": 7}"#).unwrap_err();
    assert!(error.to_string().contains("`format`"), "{error}");
}

#[test]
fn damage_is_refused() {
    for (place, value, words) in [
        ("/operations", json!(0), "nonzero"),
        ("/events/0/min", json!(-1), "0 or more"),
        ("/events/0/min", json!(12_002), "min <= median"),
        ("/events/0/max", json!(null), "min <= median"),
        ("/events/0/cv", json!(-0.5), "cv"),
        ("/events/0/missing/0/runs", json!(u64::MAX), "add up"),
        ("/events/1/estimated_runs", json!(6), "add up"),
        ("/events/2/missing", json!([]), "add up"),
        ("/metrics/0/value", json!(null), "either a value"),
    ] {
        let error = edited(|saved| *saved.pointer_mut(place).unwrap() = value).unwrap_err();
        assert!(error.to_string().contains(words), "{place}: {error}");
    }
}
