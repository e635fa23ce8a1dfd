//! Criterion's own comparison with a baseline.

use support::Test;

use super::project::{Printed, Project, TRANSLATED, trials};

fn run(project: &Project, names: &[(&str, &str)]) -> Printed {
    let mut command = project.executable(&[&[TRANSLATED], names].concat(), "^x");
    command.env_remove("PMCOUNT_RESULTS");
    Printed::of(command)
}

fn names_that_share_a_baseline_are_refused() {
    let long = ["a", "b"].map(|end| "x".repeat(64) + end);
    for [first, second] in [[&*long[0], &*long[1]], ["x<y", "x>y"]] {
        let names = [
            ("FIXTURE_FIRST_NAME", first),
            ("FIXTURE_SECOND_NAME", second),
        ];
        let both = format!("`{first}` and `{second}`");
        run(&Project::new(), &names).fails(&[&both, "rename"]);

        // One run after the other, it may be a benchmark that was renamed.
        let project = Project::new();
        run(&project, &names[..1]).passes(&[]);
        run(&project, &names[1..]).passes(&[&both]);
        run(&project, &names[1..]).passes(&[]).lacks("share");
    }
}

fn one_name_in_two_groups_gets_a_warning() {
    let names = [("FIXTURE_FIRST_NAME", "x"), ("FIXTURE_SECOND_NAME", "x")];
    run(&Project::new(), &names).passes(&["two benchmarks named `x`"]);
}

fn a_throughput_falls_by_the_share_that_is_printed() {
    let project = Project::new();
    let run = |count| {
        let variables = [TRANSLATED, ("FIXTURE_THROUGHPUT", count)];
        Printed::of(project.executable(&variables, "rate/given"))
    };
    run("100").passes(&["thrpt:  [10 bytes/instructions-translated:u "]);
    let slower = run("200").passes(&["thrpt:  [5 bytes/", "regressed"]);
    let stdout = slower.stdout.replace('−', "-");
    assert!(stdout.contains("thrpt:  [-50.000% "), "{stdout}");
}

pub fn tests() -> Vec<Test> {
    trials![without_perf:
        names_that_share_a_baseline_are_refused,
        one_name_in_two_groups_gets_a_warning,
        a_throughput_falls_by_the_share_that_is_printed,
    ]
}
