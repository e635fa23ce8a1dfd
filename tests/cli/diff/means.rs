//! Which figure of a result is gated, and what its noise allows.

use serde_json::{Value, json};

use super::{EVENT, gate_results};
use crate::common::Folder;

fn spread([min, median, max]: [u64; 3]) -> Value {
    json!({"format": "pmcount-results", "version": 1, "name": "a", "runs": 10,
        "events": [{"name": EVENT, "unit": "count", "min": min, "median": median, "max": max}]})
}

fn with_mean(mean: u64, noise: f64) -> Value {
    let mut result = spread([10, 500, 90_000]);
    result["events"][0]["average"] = json!({"total": mean * 10, "iterations": 10, "noise": noise});
    result
}

#[test]
fn the_mean_is_gated_and_differences_between_iterations_excuse_nothing() {
    let old = with_mean(1000, 0.0);
    gate_results(&old, &with_mean(1010, 0.0), "1%").exits(0);
    let run = gate_results(&old, &with_mean(1011, 0.0), "1%")
        .exits(3)
        .prints(": the mean\n");
    assert_eq!(
        run.row("a")[1..],
        ["1,000", "1,011", "+11", "+1.10%", "over the limit"]
    );
    let folder = Folder::with("old", old.to_string());
    let exported = folder
        .run(["export", "--format=github-benchmark", "old"])
        .json();
    assert_eq!(exported[0]["value"], 1000);
    let report = folder.run(["report", "--json", "old"]).json();
    assert_eq!(report["results"][0]["events"][0]["mean"], 1000);
}

#[test]
fn a_figure_that_varies_is_gated_at_its_limit_plus_its_noise() {
    let means = [1000, 1310, 1311].map(|mean| with_mean(mean, 300.0));
    let least_runs = [1000, 1310, 1311].map(|min| spread([min, min + 100, min + 300]));
    for [old, most, more] in [means, least_runs] {
        let run = gate_results(&old, &most, "1%")
            .exits(0)
            .prints("plus the noise");
        assert_eq!(run.row("a")[5], "noise ±300");
        gate_results(&old, &more, "1%")
            .exits(3)
            .prints("over the limit, noise ±300");
    }
}

#[test]
fn neither_one_stall_nor_the_noise_of_a_rise_hides_that_rise() {
    let stalled = spread([1000, 1010, 900_000]);
    gate_results(&stalled, &spread([1100; 3]), "1%").exits(3);
    gate_results(&with_mean(1000, 0.0), &with_mean(5000, 4500.0), "1%").exits(3);
}

#[test]
fn a_result_with_no_mean_is_compared_by_its_least_run() {
    let (released, today) = (spread([10; 3]), with_mean(1000, 0.0));
    for (old, new) in [(&released, &today), (&today, &released)] {
        gate_results(old, new, "0")
            .exits(0)
            .prints("1 of 1 unchanged")
            .notes("has no means");
    }
    gate_results(&spread([5; 3]), &today, "1%").prints(": the least run\n");
}

#[test]
fn a_mean_that_lacks_runs_or_work_passes_no_gate() {
    let whole = with_mean(1000, 0.0);
    let (mut partial, mut blind) = (whole.clone(), whole.clone());
    partial["events"][0]["missing"] = json!([{"reason": "too long", "runs": 1}]);
    blind["uncounted"] = "a pool did the work".into();
    for (new, cause) in [(&partial, "too long"), (&blind, "a pool did the work")] {
        gate_results(&whole, new, "1%").exits(1).notes(cause);
        let folder = Folder::with("new", new.to_string());
        folder
            .run(["export", "--format=bencher", "new"])
            .exits(1)
            .notes(cause);
    }
    gate_results(&whole, &blind, "1% --ignore-uncounted").exits(0);
}
