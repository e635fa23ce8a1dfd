//! `PMCOUNT_RESULTS`.

use support::Test;

use super::project::{Printed, Project, trials};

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

fn a_run_that_did_not_finish_says_so() {
    let project = Project::new();
    let are_unfinished = || {
        let is_unfinished = |result| serde_json::json!(result)["unfinished"].is_string();
        Vec::from_iter(project.results().into_iter().map(is_unfinished))
    };
    let filter = "known/empty|panics|aborts";
    for ending in ["FIXTURE_PANIC", "FIXTURE_ABORT"] {
        Printed::of(project.executable(&[(ending, "1")], filter)).fails(&[]);
        assert_eq!(are_unfinished(), [true], "{ending}");
        Printed::of(project.executable(&[], filter)).passes(&[]);
        assert_eq!(are_unfinished(), [false]);
    }
    let variables = [("FIXTURE_ABORT", "1"), ("PMCOUNT_EVENT", "page-faults")];
    let targets = ["--bench=criterion", "--no-fail-fast"];
    let printed = project.bench_with(&targets, &variables, &["parse|aborts"]);
    printed.fails(&[]);
    assert_eq!(are_unfinished(), [true]);
}

fn a_target_that_fails_while_it_has_no_criterion_says_so() {
    let project = Project::new();
    let targets = ["--bench=criterion", "--no-fail-fast"];
    for moment in ["before", "between", "after"] {
        let variables = [("FIXTURE_FAILS", moment), ("PMCOUNT_EVENT", "page-faults")];
        project
            .bench_with(&targets, &variables, &["parse"])
            .fails(&[]);
        let results = project.results();
        assert!(
            matches!(&results[..], [only] if only.unfinished().is_some()),
            "{moment}: {results:?}"
        );
    }
}

fn results_name_their_package_and_target() {
    let project = Project::new();
    project.bench(&[], &["faults"]).passes(&[]);
    assert_eq!(
        project.results()[0].full_name(),
        "faults (pmcount/criterion_fixture)"
    );
}

fn runs_at_the_same_time_keep_their_own_figures() {
    let project = Project::new();
    let files = ["old.json", "new.json"].map(|name| project.path(name));
    let start = |at: usize, variable| {
        let variables = [("PMCOUNT_RESULTS", files[at].to_str().unwrap()), variable];
        let command = project.executable(&variables, "faults|heap");
        std::thread::spawn(|| Printed::of(command).passes(&[]))
    };
    for run in [
        start(0, ("FIXTURE_OTHER", "1")),
        start(1, ("FIXTURE_GROWN", "1")),
    ] {
        run.join().unwrap();
    }
    for (file, faults) in files.iter().zip([7.0, 8.0]) {
        std::fs::rename(file, project.path("results.json")).unwrap();
        assert_eq!(project.saved_count("faults"), faults);
        let results = project.results();
        assert!(results.len() == 7 && results.iter().all(|it| it.unfinished().is_none()));
    }
}

pub fn tests() -> Vec<Test> {
    trials![
        one_run_gathers_all_groups_and_targets_and_nothing_older,
        without_cargo_each_process_is_a_run,
        a_run_that_cannot_save_leaves_nothing_stale,
        an_unwritable_file_is_refused_before_anything_runs,
        a_run_that_did_not_finish_says_so,
        a_target_that_fails_while_it_has_no_criterion_says_so,
        results_name_their_package_and_target,
        runs_at_the_same_time_keep_their_own_figures,
    ]
}
