//! Limits that combine a percentage with an amount, and limits for a name or an event.

use serde_json::{Value, json};

use super::{EVENT, diff, gate, profile};
use crate::common::Run;

/// Each benchmark's instructions and time rise from 100 to 110.
fn all_rise(limits: &str, options: &str) -> Run {
    let [old, new] = [100, 110].map(|min| {
        let event =
            |name, unit| json!({"name": name, "unit": unit, "min": min, "median": min, "max": min});
        let results = ["parse", "sort/10", "sort/100", "n=1@x"].map(|name| {
            json!({"format": "pmcount-results", "version": 1, "name": name, "runs": 1,
                "events": [event(EVENT, "count"), event("wall-time", "ns")]})
        });
        Value::from_iter(results).to_string()
    });
    let limits = limits
        .split(' ')
        .map(|limit| format!("--max-increase {limit} "));
    diff(old, new, &(String::from_iter(limits) + options))
}

fn failures(limits: &str) -> String {
    let report = all_rise(limits, "--json").json();
    let mut failures = Vec::new();
    for event in report["events"].as_array().unwrap() {
        let changes = event["changes"].as_array().unwrap().iter();
        let suffix = if event["name"] == EVENT { "" } else { "(time)" };
        let failed = changes.filter(|change| change["outcome"] == "exceeded");
        failures.extend(failed.map(|it| format!("{}{suffix}", it["label"].as_str().unwrap())));
    }
    failures.join(" ")
}

#[test]
fn a_percentage_and_an_amount_add_up() {
    for (old, most, limit) in [(100, 104, "1%+3"), (1000, 1013, "3+1%"), (0, 3, "1%+3")] {
        for (new, status) in [(most, 0), (most + 1, 3)] {
            gate(profile(&[("a", old)]), profile(&[("a", new)]), limit).exits(status);
        }
    }
}

#[test]
fn the_narrowest_limit_applies() {
    for (limits, failing) in [
        ("10% parse=9%", "parse"),
        ("parse=9% 10%", "parse"),
        ("10% sort/10=0", "sort/10"),
        ("10% n=1@x=0", "n=1@x"),
        ("sort/100=10 sort/*=9 10", "sort/10"),
        ("s*/*0=9 *00=10", "sort/10"),
        ("0 instructions=10", ""),
        ("instructions=10 parse=9", "parse"),
        ("parse@instructions=10 parse=9", ""),
        (
            "10 wall-time=9 sort*@wall-time=10",
            "n=1@x(time) parse(time)",
        ),
        ("parse@wall-time=9", "parse(time)"),
    ] {
        assert_eq!(failures(limits), failing, "{limits}");
    }
    let run = all_rise("10% parse=1%+2", "")
        .exits(3)
        .prints("Failed: 1 figure rose by more than its limit.");
    assert_eq!(run.row("parse")[5], "over the limit of 1%+2");
    let [old, new] = [1, 9].map(|count| profile(&[("a", count), ("b", 1)]));
    gate(old, new, "0 --max-increase a=8").exits(0);
}

#[test]
fn what_has_no_limit_is_named() {
    all_rise("sort/*=10%", "")
        .exits(0)
        .notes("no limit applies to `n=1@x` and 1 more");
}

#[test]
fn a_limit_that_applies_to_nothing_is_an_error() {
    for (limits, options, cause) in [
        ("50% sort=1%", "", "no name or event matches `sort`"),
        (
            "cycles=1%",
            "",
            "the events are `instructions:u`, `wall-time`",
        ),
        ("pars@wall-time=1%", "", "no name matches `pars`"),
        ("parse@cycles=1%", "", "no event `cycles`"),
        (
            "wall-time=1%",
            "-e instructions",
            "--event leaves out `wall-time`",
        ),
        ("1% 2%", "", "are for the same figures"),
        (
            "instructions=1% *@instructions:u=2%",
            "",
            "are for the same figures",
        ),
    ] {
        assert_eq!(all_rise(limits, options).exits(1).notes(cause).stdout, "");
    }
    all_rise("=1%", "").exits(2).notes("before `=`");
}

#[test]
fn a_name_that_is_also_an_event_needs_telling_apart() {
    let [old, new] = [1, 9].map(|count| profile(&[("instructions", 1), ("other", count)]));
    gate(&old, &new, "instructions=0")
        .exits(1)
        .notes("both a name and an event");
    gate(&old, &new, "instructions@*=0").exits(0);
    gate(&old, &new, "*@instructions=0").exits(3);
}

#[test]
fn an_amount_may_be_grouped_as_it_is_printed() {
    let old = profile(&[("a", 0)]);
    for limit in ["1,000", "1_000", "1,000.0", "0%+1,000"] {
        for (new, status) in [(1000, 0), (1001, 3)] {
            gate(&old, profile(&[("a", new)]), limit).exits(status);
        }
    }
    for limit in [
        "1,5%", "1,500%", "1,5", "0,500", "1,0000", ",100", "_1", "1.0,0", "ms",
    ] {
        gate(&old, &old, limit)
            .exits(2)
            .notes("expected a percentage");
    }
}

#[test]
fn an_amount_with_a_unit_is_for_events_of_that_unit() {
    for limit in ["10ns", "0.01us", "0.01µs", "0.00001ms", "0.00000001s"] {
        assert_eq!(failures(&format!("10 {limit}")), "", "{limit}");
    }
    assert_eq!(failures("10 parse=0.009us"), "parse(time)");
    assert_eq!(failures("parse=9 10ms"), "parse");
    for limit in ["instructions=10ms", "1MiB"] {
        all_rise(limit, "")
            .exits(1)
            .notes("its unit is not that of");
    }
}
