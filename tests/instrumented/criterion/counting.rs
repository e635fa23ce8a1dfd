//! What a benchmark counts, and what a second run says about it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use simulator::{Disturbance, Machine};
use support::Test;

use super::project::{Printed, Project, STEPPED, trials};

const UNCHANGED: &str = "No change in performance detected";
pub const REGRESSED: &str = "Performance has regressed";
pub const GROWN: (&str, &str) = ("FIXTURE_GROWN", "1");

/// Runs twice, checks that nothing changed, and gives the second run's output.
pub fn twice(project: &Project, variables: &[(&str, &str)], filter: &str) -> Printed {
    project.bench(variables, &[filter]).passes(&[]);
    let first = project.results();
    let printed = project.bench(variables, &[filter]).passes(&[UNCHANGED]);
    assert_eq!(project.results(), first);
    assert_eq!(printed.stdout.matches(UNCHANGED).count(), first.len());
    printed
}

fn iter_adds_only_its_loop() {
    let project = Project::new();
    let printed = twice(&project, &[STEPPED], "known");
    let empty = project.saved_count("known/empty");
    assert!(empty <= 10.0, "{empty}");
    let thousand = project.saved_count("known/thousand");
    assert!((1000.0..=1010.0).contains(&thousand), "{thousand}");
    printed.passes(&[&format!("[{}", thousand.floor()), "10 micro"]);
}

fn batches_leave_out_the_setup_and_the_bracket() {
    let project = Project::new();
    twice(&project, &[STEPPED], "batched").passes(&["bytes/instructions-stepped:u"]);
    assert_eq!(project.saved_names().len(), 10);
    for name in project.saved_names() {
        let most = if name.contains("iterations") {
            120.0
        } else {
            103.0
        };
        let count = project.saved_count(&name);
        assert!((100.0..=most).contains(&count), "{name}: {count}");
    }
}

fn the_bracket_is_not_charged_to_each_of_many_iterations() {
    let project = Project::new();
    project.bench(&[STEPPED], &["batched/each$"]).passes(&[]);
    assert!(iterations(&project, "instructions-stepped_u/batched/each")[0] > 100.0);
    assert!((100.0..=103.0).contains(&project.saved_count("batched/each")));
}

fn allocation_and_first_calls_count_the_same_every_time() {
    let project = Project::new();
    twice(&project, &[STEPPED], "heap");
    let counts = project.saved_names().into_iter();
    let counts: Vec<_> = counts
        .map(|name| (project.saved_count(&name), name))
        .collect();
    assert!(project.saved_count("heap/lazy") < 300.0);
    // Nor does it matter which benchmarks ran before.
    project
        .bench(&[STEPPED], &["heap/(large|growing)"])
        .passes(&[]);
    for name in project.saved_names() {
        assert!(
            counts.contains(&(project.saved_count(&name), name)),
            "{counts:?}"
        );
    }
}

fn one_more_in_ten_thousand_is_a_regression() {
    let project = Project::new();
    project.bench(&[STEPPED], &["changing"]).passes(&[]);
    let before = project.saved_count("changing");
    let printed = project.bench(&[STEPPED, GROWN], &["changing"]);
    printed.passes(&[REGRESSED, &format!("[{}", before.floor() + 1.0)]);
    assert_eq!(project.saved_count("changing"), before + 1.0);
}

fn page_faults_are_exact() {
    let project = Project::new();
    twice(&project, &[], "faults").passes(&["[7 page-faults:u 7 page-faults:u 7 page-faults:u]"]);
    project.bench(&[GROWN], &["faults"]).passes(&[REGRESSED]);
}

fn zero_is_shown_and_saved_as_zero() {
    let project = Project::new();
    let printed = twice(&project, &[], "known/").passes(&["[0 page-faults:u 0 "]);
    for said_once in ["gets a floor", "counting page-faults"] {
        assert_eq!(printed.stderr.matches(said_once).count(), 1, "{printed:#?}");
    }
    assert_eq!(project.saved_count("known/empty"), 0.0);
    project.bench(&[], &["faults"]).passes(&[]).lacks("floor");
}

/// With a gnuplot on the path criterion plots, as it does with its default features.
fn equal_samples_are_not_plotted() {
    let project = Project::new();
    let gnuplot = project.path("gnuplot");
    let script = "#!/bin/sh\n[ \"$1\" = --version ] && echo gnuplot 5.4 patchlevel 4 || /bin/cat \
                  >/dev/null\n";
    fs::write(&gnuplot, script).unwrap();
    fs::set_permissions(&gnuplot, fs::Permissions::from_mode(0o755)).unwrap();
    let directory = project.path("");
    let command = || project.executable(&[("PATH", directory.to_str().unwrap())], "faults");
    Printed::of(command()).passes(&[]);
    Printed::of(command()).passes(&[UNCHANGED]);
    let mut plotting = command();
    plotting.arg("--plotting-backend=gnuplot");
    Printed::of(plotting).fails(&["panicked"]);
}

fn a_clock_keeps_the_usual_sampling() {
    let project = Project::new();
    let arguments = [
        "known/thousand",
        "--warm-up-time=0.05",
        "--measurement-time=0.2",
        "--nresamples=2000",
        "--noplot",
    ];
    let run = || project.bench(&[("FIXTURE_EVENT", "task-clock")], &arguments);
    run().passes(&["s]"]);
    run().passes(&["change:"]);
    let iterations = iterations(&project, "task-clock/known_thousand");
    assert!(
        iterations.len() == 100 && iterations[99] > 1.0,
        "{iterations:?}"
    );
    assert_eq!(project.results()[0].runs(), 100);
}

fn a_panic_ends_the_stepping_and_keeps_earlier_results() {
    let project = Project::new();
    let printed = project.bench(&[STEPPED, ("FIXTURE_PANIC", "1")], &["lazy|panics"]);
    printed.fails(&["the routine failed"]).lacks("signal");
    assert_eq!(project.saved_names(), ["heap/lazy"]);
}

fn the_simulated_pmu_agrees_with_stepping_and_shows_its_caveats() {
    let project = Project::new();
    let ten = ("FIXTURE_TEN", "1");
    let stepped = project.bench(&[STEPPED, ten], &["^ten"]).passes(&[]).stdout;
    let figure = stepped.split(['[', ']']).nth(1).unwrap();
    let figure = figure.replace("instructions-stepped:u", "instructions-minus-irqs:u");
    let machine = Machine::amd_zen2()
        .spec_lock_map(true)
        .randomly(300, Disturbance::Interrupt);
    let variables = [
        ("FIXTURE_FIRST_OF", "instructions-minus-irqs:u,task-clock"),
        ten,
    ];
    let printed = project.simulate(&machine, &variables, "ten");
    printed.passes(&[&format!("[{figure}]"), "by rdpmc", "caveat: "]);
}

fn iterations(project: &Project, benchmark: &str) -> Vec<f64> {
    let path = project.path(&format!("home/pmcount/{benchmark}/new/sample.json"));
    let sample: serde_json::Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    serde_json::from_value(sample["iters"].clone()).unwrap()
}

pub fn tests() -> Vec<Test> {
    trials![
        iter_adds_only_its_loop,
        batches_leave_out_the_setup_and_the_bracket,
        the_bracket_is_not_charged_to_each_of_many_iterations,
        allocation_and_first_calls_count_the_same_every_time,
        one_more_in_ten_thousand_is_a_regression,
        page_faults_are_exact,
        zero_is_shown_and_saved_as_zero,
        equal_samples_are_not_plotted,
        a_clock_keeps_the_usual_sampling,
        a_panic_ends_the_stepping_and_keeps_earlier_results,
        the_simulated_pmu_agrees_with_stepping_and_shows_its_caveats,
    ]
}
