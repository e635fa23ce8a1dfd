//! Rises that one iteration on one thread does not show.

use std::fs;
use std::process::Command;

use support::Test;
use support::folder::Run;

use super::project::{Printed, Project, TRANSLATED, trials};

fn save(project: &Project, file: &str, variables: &[(&str, &str)], filter: &str) -> Printed {
    let variables = [&[TRANSLATED], variables].concat();
    let printed = Printed::of(project.executable(&variables, filter));
    fs::copy(project.path("results.json"), project.path(file)).unwrap();
    printed
}

fn gate(project: &Project, limit: &str) -> Run {
    let mut diff = Command::new(env!("CARGO_BIN_EXE_pmcount"));
    diff.args(["diff", "old", "new", "--strict", "--max-increase", limit]);
    Run::of(diff.current_dir(project.path("")))
}

fn factor(factor: &str) -> (&str, &str) {
    ("FIXTURE_FACTOR", factor)
}

fn a_cost_that_comes_in_few_iterations_repeats_and_is_gated() {
    let (project, filter) = (Project::new(), "amortized|rare|cycled|hiding/long");
    save(&project, "old", &[factor("1")], filter).passes(&[]);
    let results = project.results();
    let iterations = results.iter().map(|summary| {
        let (event, saved) = (&summary.events()[0], serde_json::json!(summary));
        let (functions, average) = (event.functions().unwrap(), &saved["events"][0]["average"]);
        assert_eq!(average["total"], functions.total());
        assert_eq!(average["iterations"], functions.iterations());
        functions.iterations()
    });
    assert_eq!(Vec::from_iter(iterations), [2046, 2046, 1022, 6]);
    save(
        &project,
        "new",
        &[factor("1"), ("FIXTURE_MILLISECONDS", "600000")],
        filter,
    )
    .passes(&[]);
    gate(&project, "0").exits(0).prints("4 of 4 unchanged");
    save(&project, "new", &[factor("2")], filter).passes(&[]);
    gate(&project, "1%+2").exits(3).prints("4 figures rose");
}

fn a_slowdown_with_no_more_instructions_is_gated() {
    let project = Project::new();
    for file in ["old", "new"] {
        save(&project, file, &[("FIXTURE_STRIDE", "1")], "stride").passes(&[]);
    }
    gate(&project, "1%")
        .exits(0)
        .prints("16%+50 in modelled cycles");
    save(&project, "new", &[("FIXTURE_STRIDE", "4099")], "stride").passes(&[]);
    let failed = gate(&project, "1%").exits(3).prints("1 of 1 unchanged");
    failed.prints("The cost that rose most is cache misses");
}

fn a_measurement_time_that_runs_out_gives_no_figure() {
    let project = Project::new();
    let variables = [factor("1"), ("FIXTURE_MILLISECONDS", "50")];
    save(&project, "new", &variables, "sleeps|changing")
        .fails(&["`hiding/sleeps`", "measurement_time"]);
    assert!((10_000.0..10_010.0).contains(&project.saved_count("changing")));
}

fn threads_that_a_benchmark_starts_are_gated() {
    let (project, filter) = (Project::new(), "scoped|worker");
    for file in ["old", "new"] {
        save(&project, file, &[factor("1")], filter).passes(&[]);
    }
    gate(&project, "1%").exits(0);
    save(&project, "new", &[factor("2")], filter).passes(&[]);
    gate(&project, "50%").exits(3).prints("2 figures rose");
}

fn a_pool_is_counted_from_one_group_to_the_next() {
    let project = Project::new();
    save(&project, "new", &[("FIXTURE_POOL", "1")], "pool|again")
        .passes(&[])
        .lacks("no gate");
    let results = project.results();
    assert_eq!(results.len(), 2);
    for summary in results {
        let functions = summary.events()[0].functions().unwrap().to_string();
        assert!(functions.contains("support::pages::"), "{functions}");
    }
}

fn work_that_cannot_be_counted_passes_no_gate() {
    let project = Project::new();
    let variables = [
        factor("1"),
        ("FIXTURE_POOL", "1"),
        ("FIXTURE_EARLY_POOL", "1"),
    ];
    for (filter, remedy) in [("child", "pmcount stat"), ("pool", "running already")] {
        save(&project, "old", &variables, filter).passes(&["no gate", remedy]);
        fs::copy(project.path("old"), project.path("new")).unwrap();
        gate(&project, "1%").exits(1).notes(remedy);
    }
    for file in ["old", "new"] {
        save(&project, file, &variables, "amortized").passes(&[]);
    }
    gate(&project, "0").exits(0);
}

pub fn tests() -> Vec<Test> {
    trials![without_perf:
        a_cost_that_comes_in_few_iterations_repeats_and_is_gated,
        a_slowdown_with_no_more_instructions_is_gated,
        a_measurement_time_that_runs_out_gives_no_figure,
        threads_that_a_benchmark_starts_are_gated,
        a_pool_is_counted_from_one_group_to_the_next,
        work_that_cannot_be_counted_passes_no_gate,
    ]
}
