//! Benchmarks with no value.

use std::fs;

use support::Test;

use super::project::{Printed, Project, STEPPED, trials};

const LIMITED: (&str, &str) = ("PMCOUNT_STEP_LIMIT", "500");

fn the_others_run_and_are_saved_and_the_run_fails_at_the_end() {
    let project = Project::new();
    let printed = project.bench(&[STEPPED, LIMITED], &["known|batched/each$|changing|lazy"]);
    let printed = printed.fails(&[
        "known/thousand          no value: ",
        "`instructions-stepped:u` has no value for `known/thousand`: ",
        "`instructions-stepped:u` has no value for `changing`: ",
        "step limit",
    ]);
    assert_eq!(printed.stdout.matches("time:").count(), 3);
    printed
        .lacks("panicked")
        .lacks("zero time")
        .lacks("floor")
        .lacks("only ");
    assert_eq!(
        project.saved_names(),
        [
            "known/empty",
            "batched/each",
            "known/thousand",
            "heap/lazy",
            "changing"
        ]
    );
    assert!((100.0..=103.0).contains(&project.saved_count("batched/each")));
    for failed in [2, 4].map(|at| project.results().remove(at)) {
        assert_eq!(failed.events()[0].min(), None);
        assert!(failed.to_string().contains("step limit"), "{failed}");
    }
    assert!(
        !project
            .path("home/pmcount/instructions-stepped_u/changing")
            .exists()
    );
}

fn the_baseline_is_neither_compared_nor_replaced() {
    let project = Project::new();
    let baseline =
        project.path("home/pmcount/instructions-stepped_u/known_thousand/base/sample.json");
    project.bench(&[STEPPED], &["thousand"]).passes(&[]);
    let before = fs::read(&baseline).unwrap();
    let printed = project.bench(&[STEPPED, LIMITED], &["thousand"]);
    printed.fails(&["no value"]).lacks("change:").lacks("time:");
    assert_eq!(fs::read(&baseline).unwrap(), before);
    assert_eq!(project.results()[0].events()[0].min(), None);
    let raised = ("PMCOUNT_STEP_LIMIT", "2000");
    project
        .bench(&[STEPPED, raised], &["thousand"])
        .passes(&["No change"]);
}

fn one_sample_is_enough_and_no_output_is_lost() {
    let project = Project::new();
    let printed = project.bench(&[STEPPED, LIMITED, ("FIXTURE_SPIKE", "1")], &["spike"]);
    printed.fails(&["printed by the program"]).lacks("only ");
    assert_eq!(project.saved_names(), ["after the spike", "one\nspike"]);
    assert!((100.0..=110.0).contains(&project.saved_count("after the spike")));
}

fn every_way_of_running_fails() {
    let project = Project::new();
    for (argument, name) in [
        ("--quick", "`known/thousand`"),
        ("--discard-baseline", "`known/thousand`"),
        ("--test", "unnamed"),
    ] {
        let printed = project.bench(&[STEPPED, LIMITED], &["thousand", argument]);
        printed.fails(&[name, "step limit"]).lacks("time:");
    }
    let exits_with_0 = [STEPPED, LIMITED, ("FIXTURE_BRIEF", "1")];
    Printed::of(project.executable(&exits_with_0, "thousand")).fails(&["`known/thousand`"]);
}

pub fn tests() -> Vec<Test> {
    trials![without_perf:
        the_others_run_and_are_saved_and_the_run_fails_at_the_end,
        the_baseline_is_neither_compared_nor_replaced,
        one_sample_is_enough_and_no_output_is_lost,
        every_way_of_running_fails,
    ]
}
