//! What is counted, and what is refused.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use support::folder::{Folder, Run};
use support::process;
use support::{Test, tests};

use super::program::{figure, pmcount, run, script, times_run};

pub fn tests() -> Vec<Test> {
    tests![
        page_faults_agree_with_perf: Perf + Personality,
        kernel_mode_faults_agree_with_perf: Perf + Personality + KernelMode,
        children_are_included,
        wall_time_covers_a_sleep_and_task_clock_does_not,
        warm_up_runs_are_made_and_left_out,
        every_run_is_steadied: Personality,
        every_run_reads_a_redirected_file_from_its_start,
        the_default_list_says_what_it_leaves_out: NoPmu,
        the_default_list_leaves_out_what_is_forbidden: NoKernelMode,
        a_named_event_that_is_absent_is_an_error: NoPmu,
        bad_requests_are_refused_before_the_command_runs,
        a_command_that_loses_its_counters_is_an_error,
        any_child_that_loses_its_counters_is_noticed,
        a_running_process_that_loses_counters_is_noticed,
    ]
}

/// Turns ASLR off for every process that this one starts.
fn fix_addresses() {
    // SAFETY: takes no pointer.
    let before = unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
    assert_ne!(before, -1);
}

fn agrees_with_perf(event: &str) {
    fix_addresses();
    let folder = Folder::new();
    // perf adds to the environment, whose size moves the stack; `env -i` evens that out.
    let command = "env -i /bin/sh -c /bin/true;/bin/true;/bin/true";
    let ours = run(
        &folder,
        &format!("stat --json -r 5 -e {event} -- {command}"),
    )
    .exits(0);
    let by_perf = (0..5).map(|_| {
        let mut perf = Command::new("perf");
        perf.args(["stat", "-x,", "-e", event, "--"])
            .args(command.split(' '));
        let report = Run::of(perf.current_dir(folder.path(""))).exits(0).stderr;
        let line = report
            .lines()
            .find(|line| line.contains("page-faults"))
            .unwrap();
        line.split(',').next().unwrap().parse::<u64>().unwrap()
    });
    let (ours, by_perf) = (figure(&ours, "min"), by_perf.min().unwrap());
    assert!(
        by_perf > 100 && ours.abs_diff(by_perf) <= 3,
        "{ours} against perf's {by_perf}"
    );
}

fn page_faults_agree_with_perf() {
    agrees_with_perf("page-faults:u");
}

fn kernel_mode_faults_agree_with_perf() {
    agrees_with_perf("page-faults:uk");
}

fn children_are_included() {
    let faults = |text| {
        figure(
            &script(&Folder::new(), "--json -e page-faults", text),
            "min",
        )
    };
    let alone = faults(":");
    let with_grandchildren = faults("for i in 1 2 3 4 5; do sh -c 'sh -c :; :'; done");
    assert!(
        alone > 0 && with_grandchildren > 9 * alone,
        "{alone}, {with_grandchildren}"
    );
}

fn wall_time_covers_a_sleep_and_task_clock_does_not() {
    let run = run(
        &Folder::new(),
        "stat --json -e wall-time -e task-clock -- sleep 0.2",
    )
    .exits(0);
    let (json, wall_time) = (run.json(), figure(&run, "min"));
    let task_clock = json["events"][1]["min"].as_u64().unwrap();
    assert!(wall_time >= 200_000_000 && (1..wall_time - 100_000_000).contains(&task_clock));
    assert_eq!(json["metrics"][0]["name"], "cpus-used");
    let share = json["metrics"][0]["value"].as_f64().unwrap();
    assert!((share - task_clock as f64 / wall_time as f64).abs() < 1e-9);
}

fn every_run_is_steadied() {
    let distinct_stacks = |options| {
        let arguments = format!("stat -e page-faults -r 4 {options} -- grep stack /proc/self/maps");
        let run = run(&Folder::new(), &arguments).exits(0);
        run.stdout.lines().take(4).collect::<HashSet<_>>().len()
    };
    assert_eq!(distinct_stacks(""), 1);
    assert!(distinct_stacks("--keep-aslr") > 1);
    let pinned = run(&Folder::new(), "stat -r 2 --pin --fixed-random -- nproc").exits(0);
    assert_eq!(
        pinned
            .prints("1\n1\n2 runs")
            .stderr
            .matches("unsafe for keys")
            .count(),
        1
    );
}

fn warm_up_runs_are_made_and_left_out() {
    let folder = Folder::new();
    let costly_at_first = "[ -e ran ] || for i in 1 2 3 4 5 6; do sh -c :; done; echo >> ran";
    let run = script(&folder, "--json -e page-faults -w 2 -r 3", costly_at_first).exits(0);
    assert_eq!((times_run(&folder), &run.json()["runs"]), (5, &3.into()));
    assert!(figure(&run, "max") < 2 * figure(&run, "min"));
}

fn every_run_reads_a_redirected_file_from_its_start() {
    let folder = Folder::with("input", "line\n");
    let input = fs::File::open(folder.path("input")).unwrap();
    let run = Run::of(pmcount(&folder, "stat -r 3 -- cat").stdin(input)).exits(0);
    run.prints("line\nline\nline\n3 runs of cat");
}

fn the_default_list_says_what_it_leaves_out() {
    let run = run(&Folder::new(), "stat -q -- true").exits(0);
    let run = run.notes("instructions:u, cycles:u, branches:u, branch-misses:u (no PMU)");
    assert_eq!(run.stderr.lines().count(), 1);
    assert!(run.row("page-faults:u")[1].parse::<u64>().unwrap() > 0);
    assert!(!run.stdout.contains("instructions"));
}

fn the_default_list_leaves_out_what_is_forbidden() {
    let run = run(&Folder::new(), "stat -- true").exits(0);
    run.notes("context-switches, cpu-migrations (not permitted)")
        .prints("task-clock");
}

fn assert_refused(options: &str, status: i32, reason: &str) {
    let folder = Folder::new();
    let run = script(&folder, options, "echo >> ran")
        .exits(status)
        .notes(reason);
    assert_eq!((times_run(&folder), &*run.stdout), (0, ""));
}

fn a_named_event_that_is_absent_is_an_error() {
    assert_refused(
        "-e page-faults,cycles",
        1,
        "`cycles:u`: this machine has no PMU",
    );
}

fn bad_requests_are_refused_before_the_command_runs() {
    assert_refused("-e page-fualts", 1, "`page-faults`");
    assert_refused(
        "-e task-clock -e instructions-stepped:u",
        1,
        "`instructions-translated:u` gives the same count",
    );
    assert_refused("-r 0", 2, "--repeat");
    assert_refused("-w 1000001", 2, "--warm-up");
    assert_refused(
        &format!("-r 1000000 {}", "-e task-clock ".repeat(17)),
        1,
        "use fewer",
    );
    for path in ["nowhere/out.json", "nowhere/", "."] {
        assert_refused(&format!("-o {path}"), 1, "cannot write");
    }
}

/// A folder with a shell, `./guarded`, whose exec drops the counters: root's is set-uid to another
/// user, and anyone else's cannot be read.
fn with_guarded_shell() -> Folder {
    let folder = Folder::with("guarded", fs::read("/bin/sh").unwrap());
    let mode = if process::is_root() {
        chown(folder.path("guarded"), Some(65534), None).unwrap();
        0o4500
    } else {
        0o100
    };
    fs::set_permissions(folder.path("guarded"), Permissions::from_mode(mode)).unwrap();
    folder
}

fn a_command_that_loses_its_counters_is_an_error() {
    let folder = with_guarded_shell();
    let refused = run(&folder, "stat -e task-clock -- ./guarded -c :").exits(1);
    assert_eq!(
        refused
            .notes("none of it was counted")
            .notes("set-uid")
            .stdout,
        ""
    );
    run(&folder, "stat -e wall-time -- ./guarded -c :")
        .exits(0)
        .prints("wall-time");
}

fn any_child_that_loses_its_counters_is_noticed() {
    let folder = with_guarded_shell();
    let count = |text: &str| script(&folder, "-q -e page-faults -o out", text).exits(0);
    let gate = || run(&folder, "diff out out --max-increase 1%");
    // So many programs fill the kernel's buffer several times.
    let many = "i=0; while [ $i -lt 600 ]; do /bin/true; i=$((i+1)); done";
    for text in [
        "./guarded -c :; :",
        "exec ./guarded -c :",
        &format!("{many}; ./guarded -c :; :"),
    ] {
        count(text)
            .notes("the counts are incomplete")
            .notes("set-uid");
        gate().exits(1).notes("was not counted");
    }
    assert_eq!(
        count(&format!("{many}; ./missing 2>/dev/null; :")).stderr,
        ""
    );
    gate().exits(0);
}

fn a_running_process_that_loses_counters_is_noticed() {
    let folder = with_guarded_shell();
    for (shell, is_lost) in [("./guarded", true), ("sh", false)] {
        let text = format!(
            "for i in $(seq 3000); do [ -e go ] && break; sleep 0.01; done; {shell} -c :; rm go; sleep 0.1"
        );
        let mut process = Command::new("sh");
        let mut process = process
            .args(["-c", &text])
            .current_dir(folder.path(""))
            .spawn()
            .unwrap();
        let options = format!("--json -e page-faults -p {}", process.id());
        let counted = script(
            &folder,
            &options,
            ": > go; while [ -e go ]; do sleep 0.01; done",
        );
        process.wait().unwrap();
        assert_eq!(counted.exits(0).json()["unfinished"].is_string(), is_lost);
    }
}
