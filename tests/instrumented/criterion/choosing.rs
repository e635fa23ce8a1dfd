//! Which event is counted, and where its baselines go.

use simulator::Machine;
use support::Test;

use super::project::{Printed, Project, STEPPED, trials};

fn the_variable_overrides_the_code_and_baselines_stay_apart() {
    let project = Project::new();
    project.bench(&[], &["known/empty"]).passes(&[]);
    let stepped = ("PMCOUNT_EVENT", "instructions-stepped");
    let printed = project.bench(&[stepped], &["known/empty"]);
    let words = ["counting instructions-stepped:u (from PMCOUNT_EVENT)"];
    printed.passes(&words).lacks("change:");
    // The builder's options still apply.
    let limited = [stepped, ("FIXTURE_STEP_LIMIT", "500")];
    project
        .bench(&limited, &["known/thousand"])
        .fails(&["step limit"]);
}

fn bad_events_are_errors() {
    let project = Project::new();
    let first_of = ("FIXTURE_FIRST_OF", "page-faults");
    let misspelt = ("PMCOUNT_EVENT", "instrutions");
    for variables in [&[misspelt][..], &[first_of, misspelt]] {
        project
            .bench(variables, &[])
            .fails(&["UnknownEvent", "PMCOUNT_EVENT"]);
    }
    let several = ("FIXTURE_EVENT", "page-faults,task-clock");
    project.bench(&[several], &[]).fails(&["Conflict"]);
    let late_typo = ("FIXTURE_FIRST_OF", "page-faults,cycels");
    project.bench(&[late_typo], &[]).fails(&["UnknownEvent"]);
}

fn first_of_says_what_it_skipped_and_chose() {
    let project = Project::new();
    let machine = Machine::intel_skylake().without_event(0, 0);
    let run = |events| project.simulate(&machine, &[("FIXTURE_FIRST_OF", events)], "nothing");
    run("cycles,wall-time,page-faults").passes(&["skipped: ", "cycles:u", "counting wall-time"]);
    run("cycles:u,cycles:uk").fails(&["none of the events", "`cycles:u`", "`cycles:uk`"]);
}

fn baselines_follow_the_target_directory() {
    let project = Project::new();
    let target = project.path("target");
    let variables = [STEPPED, ("CARGO_TARGET_DIR", target.to_str().unwrap())];
    let mut command = project.executable(&variables, "known/empty");
    command.env_remove("CRITERION_HOME");
    Printed::of(command).passes(&[]);
    let baseline = "criterion/pmcount/instructions-stepped_u/known_empty/base";
    assert!(target.join(baseline).is_dir());
}

pub fn tests() -> Vec<Test> {
    trials![
        the_variable_overrides_the_code_and_baselines_stay_apart,
        bad_events_are_errors,
        first_of_says_what_it_skipped_and_chose,
        baselines_follow_the_target_directory,
    ]
}
