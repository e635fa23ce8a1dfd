//! `PMCOUNT_RESULTS`.

use crate::project::{Printed, Project, trials};
use crate::sim::Trial;

fn one_run_gathers_all_groups_and_targets_and_nothing_older() {
    let project = Project::new();
    let event = [("PMCOUNT_EVENT", "instructions-stepped")];
    let filter = ["known/empty|lazy|parse"];
    project
        .bench_with(&["--bench=criterion"], &event, &filter)
        .passes(&[]);
    assert_eq!(
        project.saved_names(),
        ["parse a float", "known/empty", "heap/lazy"]
    );
    project
        .bench(&event, &["lazy", "--baseline=base"])
        .passes(&[]);
    assert_eq!(project.saved_names(), ["heap/lazy"]);
    assert_eq!(
        project.results()[0].events()[0].name(),
        "instructions-stepped:u"
    );
}

fn without_cargo_each_process_is_a_run() {
    let project = Project::new();
    for filter in ["faults", "known/empty"] {
        Printed::of(project.executable(&[], filter)).passes(&[]);
        assert_eq!(project.saved_names(), [filter]);
    }
}

fn a_run_that_cannot_save_leaves_nothing_stale() {
    let project = Project::new();
    let run = || project.bench(&[], &["faults"]).passes(&["results added"]);
    run();
    let printed = project.bench(&[], &["faults", "--discard-baseline"]);
    printed.passes(&["only 0 of 1 results"]);
    assert_eq!(project.results(), []);
    run();
    project
        .bench(&[("PMCOUNT_EVENT", "nonsense")], &[])
        .fails(&[]);
    assert_eq!(project.results(), []);
}

fn an_unwritable_file_is_refused_before_anything_runs() {
    let project = Project::new();
    let file = project.path("missing/results.json");
    let printed = project.bench(&[("PMCOUNT_RESULTS", file.to_str().unwrap())], &[]);
    printed
        .fails(&["PMCOUNT_RESULTS", "missing/results.json"])
        .lacks("time:");
}

pub fn trials() -> Vec<Trial> {
    trials![
        one_run_gathers_all_groups_and_targets_and_nothing_older,
        without_cargo_each_process_is_a_run,
        a_run_that_cannot_save_leaves_nothing_stale,
        an_unwritable_file_is_refused_before_anything_runs,
    ]
}
