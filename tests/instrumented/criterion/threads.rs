//! Counting all the threads of the process.

use support::Test;

use super::project::{Project, STEPPED, TRANSLATED, trials};

const POOL: (&str, &str) = ("FIXTURE_POOL", "1");
const ALL_THREADS: (&str, &str) = ("FIXTURE_ALL_THREADS", "1");
const BRIEFLY: [&str; 5] = [
    "pool",
    "--warm-up-time=0.05",
    "--measurement-time=0.1",
    "--sample-size=10",
    "--nresamples=1001",
];

fn a_pool_that_is_running_already_is_counted() {
    let project = Project::new();
    let least = || project.results()[0].events()[0].min().unwrap().as_f64();
    project.bench(&[POOL], &["pool"]).passes(&[]);
    assert_eq!(project.results()[0].notes(), ["all threads were counted"]);
    assert_eq!(least(), 15.0);
    let printed = project.bench(&[POOL, ALL_THREADS], &BRIEFLY);
    // One thread's baseline is not theirs.
    printed
        .passes(&["counting page-faults:u on all threads"])
        .lacks("change:");
    assert_eq!(least(), 15.0);
}

fn events_that_the_kernel_does_not_count_are_refused() {
    for event in [TRANSLATED, STEPPED] {
        let printed = Project::new().bench(&[event, POOL, ALL_THREADS], &BRIEFLY);
        printed.fails(&["Conflict", "only regions of this thread, not this process"]);
    }
}

pub fn tests() -> Vec<Test> {
    trials![
        a_pool_that_is_running_already_is_counted,
        events_that_the_kernel_does_not_count_are_refused,
    ]
}
