//! What the gate leaves out, and what it must not pass.

use serde_json::{Value, json};
use support::profile_file::Event;

use super::{EVENT, diff, gate, gate_results, one_span, result};

fn counting(name: &str, events: &[(&str, &str, u64)]) -> Value {
    let event = |&(name, unit, min): &(&str, &str, u64)| json!({"name": name, "unit": unit, "min": min, "median": min, "max": min});
    with(
        result(name, 0, None),
        "events",
        events.iter().map(event).collect(),
    )
}

fn with(mut result: Value, field: &str, value: Value) -> Value {
    result[field] = value;
    result
}

#[test]
fn work_that_failed_or_did_not_finish_never_passes() {
    let good = result("a", 100, None);
    let noted = |note: &str| ("notes", json!([note]));
    for ((field, value), reason, if_ignored) in [
        (("failed_runs", json!(2)), "2 of 5 runs failed", 0),
        (("unfinished", json!("it panicked")), "it panicked", 1),
        // As the first release saved them.
        (
            noted("2 of 5 runs failed (the last with exit status: 1)"),
            "2 of 5 runs failed",
            0,
        ),
        (
            noted("run 1 of 1 failed (exit status: 1); the figures are that run's"),
            "did not finish",
            1,
        ),
        (
            noted("run 6 of 9 was interrupted; it is left out of the figures"),
            "did not finish",
            1,
        ),
        (noted("interrupted before run 6 of 9"), "did not finish", 1),
    ] {
        let bad = |min: u64| with(result("a", min, None), field, value.clone());
        for (old, new) in [(&good, &bad(1)), (&bad(1), &good), (&bad(1), &bad(1))] {
            gate_results(old, new, "1%")
                .exits(1)
                .prints("Undecided")
                .notes(reason);
        }
        gate_results(&good, &bad(1), "1%").prints("not checked");
        gate_results(&good, &bad(200), "1%").exits(3);
        gate_results(&good, &bad(1), "1% --ignore-failure").exits(if_ignored);
        let beside = json!([good, with(bad(1), "name", json!("b"))]);
        gate_results(&good, &beside, "1%").exits(1).notes(reason);
        diff(good.to_string(), bad(1).to_string(), "")
            .exits(0)
            .prints("-99.00%")
            .notes(reason);
    }
}

#[test]
fn events_that_the_scheduler_decides_are_gated_only_by_name() {
    for name in ["context-switches", "cpu-migrations:k", "cgroup-switches"] {
        let [old, new] = [1, 2].map(|n| counting("a", &[(EVENT, "count", 9), (name, "count", n)]));
        let run = gate_results(&old, &new, "5%").exits(0);
        assert_eq!(run.prints("(not gated)").stderr, "");
        gate_results(&old, &new, &format!("5% -e {name}")).exits(3);

        let events = [Event::corrected(EVENT), Event::hardware(name)];
        gate(one_span(&events, &[9, 1]), one_span(&events, &[9, 2]), "5%").exits(0);

        let alone = counting("a", &[(name, "count", 1)]);
        gate_results(&alone, &alone, "5%")
            .exits(1)
            .notes("no event is gated");
    }
}

#[test]
fn a_gate_that_cannot_see_the_work_says_so() {
    let [old, new] = [100, 500].map(|time| {
        let events = [("task-clock", "ns", time), ("page-faults:u", "count", 60)];
        counting("a", &events)
    });
    gate_results(&old, &new, "5%")
        .exits(1)
        .prints("cannot see")
        .notes("--event task-clock");
    let mixed = json!([result("b", 100, None), new]);
    gate_results(&mixed, &mixed, "5%").exits(1);
    let named = gate_results(&old, &new, "5% -e page-faults").exits(0);
    assert!(named.stderr.is_empty() && !named.stdout.contains("cannot see"));
}

#[test]
fn an_event_that_counted_nothing_vouches_for_nothing() {
    let dead = ("r0777:u", "count", 0);
    for (beside, options, warning, status) in [
        (
            ("task-clock", "ns", 9),
            "5%",
            "`r0777:u` counted nothing",
            1,
        ),
        (
            (EVENT, "count", 9),
            "5% -e r0777",
            "`r0777:u` counted nothing",
            0,
        ),
        (
            ("page-faults:u", "count", 9),
            "5%",
            "only `page-faults:u`",
            0,
        ),
    ] {
        let both = counting("a", &[dead, beside]);
        gate_results(&both, &both, options)
            .exits(status)
            .prints("cannot see")
            .notes(warning);
    }
    let profile = || one_span(&[Event::hardware("r0777:u")], &[0]);
    gate(profile(), profile(), "5%")
        .exits(0)
        .prints("cannot see");

    let seeing = counting("a", &[dead, (EVENT, "count", 9)]);
    let run = gate_results(&seeing, &seeing, "5%").exits(0);
    assert!(run.stderr.is_empty() && !run.stdout.contains("cannot see"));
}

#[test]
fn a_result_that_was_not_gated_is_named() {
    let a = result("a", 100, None);
    for (events, options) in [
        (&[("cycles:u", "count", 1)][..], "1% -e instructions"),
        (&[("wall-time", "ns", 1)], "1%"),
        (&[], "1%"),
    ] {
        let both = json!([a, counting("b", events)]);
        gate_results(&both, &both, options)
            .exits(0)
            .notes("`b` has no gated event");
    }
    let full = counting("c", &[(EVENT, "count", 1), ("page-faults:u", "count", 1)]);
    let mixed = json!([a, full, counting("b", &[("page-faults:u", "count", 1)])]);
    gate_results(&mixed, &mixed, "1% -e instructions,page-faults")
        .exits(0)
        .notes("`a` lacks `page-faults:u`");
    gate_results(&mixed, &mixed, "1%")
        .exits(0)
        .notes("`b`: the gate sees only `page-faults:u`");
    gate_results(&counting("b", &[]), &counting("b", &[]), "1%")
        .exits(1)
        .notes("`b` has no gated event");
    let emptied = json!([a, counting("b", &[])]);
    gate_results(&json!([a, result("b", 5, None)]), &emptied, "1%")
        .exits(1)
        .notes("the events of `b` differ");
}

#[test]
fn unlike_units_are_refused_even_if_both_are_unknown() {
    let [old, new] = [("us", 900), ("ms", 5)].map(|(unit, n)| counting("a", &[("lag", unit, n)]));
    gate_results(&old, &new, "1%")
        .exits(1)
        .notes("`us` in old and `ms` in new");
    gate_results(&json!([old, new]), &old, "1%")
        .exits(1)
        .notes("two units");
    gate_results(&old, &old, "1%").exits(0);
}

#[test]
fn an_amount_that_may_be_meant_as_a_share_gets_a_note() {
    let [old, new] = [1, 9].map(|min| result("a", min, Some(1000)));
    for (limit, meant) in [("0.01", "`1%`"), (".025", "`2.5%`"), ("5", "`5%`")] {
        gate_results(&old, &new, limit).exits(0).notes(meant);
    }
    for limit in ["0", "0.01%", "5"] {
        assert_eq!(gate_results(&old, &old, limit).exits(0).stderr, "");
    }
}
