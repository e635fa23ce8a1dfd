//! Failures, signals and exit statuses.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use support::folder::{Folder, Run};
use support::{Test, tests};

use super::program::{pmcount, run, script, times_run};

pub fn tests() -> Vec<Test> {
    tests![
        a_command_that_cannot_start_gives_no_figures,
        a_failing_run_ends_the_repeats_and_is_left_out,
        a_first_run_that_fails_is_shown,
        failures_can_be_ignored,
        the_commands_signal_is_passed_on,
        ctrl_c_prints_the_finished_runs,
        a_request_to_end_reaches_the_command,
        an_ignored_signal_stays_ignored,
    ]
}

const THIRD_RUN: &str = "echo >> ran; [ $(wc -l < ran) != 3 ] ||";

/// Runs a script in a process group of its own, and gives the signal that ended `stat`.
fn signalled(folder: &Folder, options: &str, script: &str) -> (Option<i32>, Run) {
    // SAFETY: takes no pointer. A test that runs in the background inherits SIGINT ignored.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    let mut command = pmcount(folder, &format!("stat --json {options} -- sh -c"));
    let output = command.arg(script).process_group(0).output().unwrap();
    assert!(!output.status.core_dumped());
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    let status = output.status.code();
    (
        output.status.signal(),
        Run {
            status,
            stdout,
            stderr,
        },
    )
}

fn a_command_that_cannot_start_gives_no_figures() {
    let folder = Folder::with("text", "");
    let missing = run(&folder, "stat -- ./missing").exits(1);
    assert_eq!(missing.notes("`./missing`").stdout, "");
    let refused = run(&folder, "stat --json -- ./text").exits(1);
    assert_eq!(refused.notes("`./text`: Permission denied").stdout, "");
}

fn a_failing_run_ends_the_repeats_and_is_left_out() {
    let folder = Folder::with("out.json", "old");
    let run = script(
        &folder,
        "--json -r 5 -o out.json",
        &format!("{THIRD_RUN} exit 7"),
    )
    .exits(7);
    let run = run
        .notes("run 3 of 5 failed (exit status: 7)")
        .notes("nothing was saved");
    assert_eq!((times_run(&folder), &run.json()["runs"]), (3, &2.into()));
    assert_eq!(std::fs::read(folder.path("out.json")).unwrap(), b"old");
}

fn a_first_run_that_fails_is_shown() {
    let run = run(&Folder::new(), "stat -- false").exits(1);
    run.prints("page-faults:u")
        .notes("the figures are that run's");
}

fn failures_can_be_ignored() {
    let folder = Folder::new();
    let run = script(
        &folder,
        "--json -i -r 5 -o out.json",
        &format!("{THIRD_RUN} exit 7"),
    );
    assert_eq!(run.exits(7).notes("1 of 5 runs failed").json()["runs"], 5);
    assert!(folder.path("out.json").exists());
}

fn the_commands_signal_is_passed_on() {
    for number in [libc::SIGSEGV, libc::SIGKILL, libc::SIGPIPE, libc::SIGTERM] {
        let (signal, run) = signalled(&Folder::new(), "", &format!("kill -{number} $$"));
        assert_eq!(signal, Some(number));
        assert_eq!(
            run.notes(&format!("failed (signal: {number} ")).json()["runs"],
            1
        );
    }
}

fn ctrl_c_prints_the_finished_runs() {
    let folder = Folder::new();
    let (signal, run) = signalled(&folder, "-i -r 9", &format!("{THIRD_RUN} kill -INT 0"));
    assert_eq!((signal, times_run(&folder)), (Some(libc::SIGINT), 3));
    assert_eq!(run.notes("run 3 of 9 was interrupted").json()["runs"], 2);
}

fn a_request_to_end_reaches_the_command() {
    let folder = Folder::new();
    let text = "trap 'echo >> ran; kill $!; exit 0' TERM; sleep 20 & kill $PPID; wait";
    let (signal, run) = signalled(&folder, "-r 2", text);
    assert_eq!((signal, times_run(&folder)), (None, 1));
    assert_eq!(run.exits(130).json()["runs"], 1);
}

fn an_ignored_signal_stays_ignored() {
    // SAFETY: takes no pointer.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    let (_, run) = signalled(&Folder::new(), "-r 2", "kill -HUP 0");
    assert_eq!(run.exits(0).json()["runs"], 2);
}
