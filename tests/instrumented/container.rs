//! This suite where perf events are forbidden, as in many containers.

use crate::support::needs::Need;
use crate::support::process;
use crate::support::suite::{self, Test, tests};

pub const TESTS: &[Test] = tests![the_suite_runs_where_perf_events_are_forbidden: SeccompFilters];

fn the_suite_runs_where_perf_events_are_forbidden() {
    process::deny_syscall(libc::SYS_perf_event_open, libc::EPERM);
    assert!(Need::PerfEvents.unmet().is_some());
    let engines: &[&str] = match Need::Translator.unmet() {
        None => &["stepped", "translated"],
        Some(_) => &["stepped"],
    };
    let user = if process::is_root() {
        "as_root"
    } else {
        "as_user"
    };
    for test in [
        "counting::regions_nest",
        "signals::a_handler_may_measure",
        "tasks::threads_measure_at_once",
    ] {
        for engine in engines {
            let output = suite::command()
                .args(["--exact", &format!("{test}::{engine}::{user}")])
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
