//! This suite where perf events are forbidden, as in many containers.

use support::needs::Need;
use support::process;
use support::{Test, harness, tests};

pub fn tests() -> Vec<Test> {
    tests![the_suite_runs_where_perf_events_are_forbidden: SeccompFilters]
}

fn the_suite_runs_where_perf_events_are_forbidden() {
    process::deny_syscall(libc::SYS_perf_event_open, libc::EPERM);
    assert!(Need::PerfEvents.unmet().is_some());
    let engines: &[&str] = match Need::Translator.unmet() {
        None => &["stepped", "translated"],
        Some(_) => &["stepped"],
    };
    for test in [
        "counting::regions_nest",
        "signals::a_handler_may_measure",
        "tasks::threads_measure_at_once",
    ] {
        for engine in engines {
            let output = harness::command()
                .args(["--exact", &format!("{test}::{engine}")])
                .output()
                .unwrap();
            let printed = String::from_utf8_lossy(&output.stdout);
            assert!(
                printed.contains(" 1 passed; 0 failed; 0 ignored"),
                "{output:?}"
            );
        }
    }
}
