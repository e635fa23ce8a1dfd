//! Tables, JSON, saved files and the progress bar.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr;

use pmcount::bench::Summary;
use support::folder::{Folder, Run};
use support::{Test, tests};

use super::program::{pmcount, run, script};

pub fn tests() -> Vec<Test> {
    tests![
        the_table_has_the_saved_figures,
        json_stays_apart_from_the_commands_output,
        the_command_line_stays_text,
        saved_results_feed_diff,
        the_default_events_pass_no_gate_without_a_pmu: NoPmu,
        a_background_job_passes_no_gate_unless_it_is_waited_for,
        a_pipe_that_one_run_used_up_passes_no_gate,
        variables_that_would_be_ignored_are_refused,
        a_command_that_failed_does_not_pass_the_gate,
        a_refused_steadying_option_is_saved,
        options_that_mean_something_else_in_perf_say_what_they_do,
        a_bar_shows_only_for_long_runs_on_a_terminal,
    ]
}

fn the_table_has_the_saved_figures() {
    let folder = Folder::new();
    let run = run(
        &folder,
        "stat -q -e page-faults,wall-time -r 4 -o out.json -- true",
    )
    .exits(0);
    let saved: Summary =
        serde_json::from_slice(&fs::read(folder.path("out.json")).unwrap()).unwrap();
    let faults = &saved.events()[0];
    let figures = [faults.min(), faults.median(), faults.max()].map(|it| it.unwrap().to_string());
    assert_eq!(run.row("event"), ["event", "min", "median", "max", "cv"]);
    assert_eq!(run.row("page-faults:u")[1..4], figures);
    assert_eq!((saved.runs(), &*run.stderr), (4, ""));
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
}

fn json_stays_apart_from_the_commands_output() {
    for options in ["--json", "-o -"] {
        let run = script(&Folder::new(), options, "echo chatter").exits(0);
        assert_eq!(
            run.notes("chatter\n").json()["command"],
            "sh -c 'echo chatter'"
        );
    }
    let quiet = script(&Folder::new(), "-q -e task-clock", "echo $((6 * 7))x").exits(0);
    assert!(!quiet.stdout.contains("42x") && quiet.stderr.is_empty());
}

fn the_command_line_stays_text() {
    let run = script(&Folder::new(), "", ": \u{1b}c").exits(0);
    run.prints(r"1 run of sh -c ': \u{1b}c'");
}

fn saved_results_feed_diff() {
    let folder = Folder::new();
    run(&folder, "stat -r 3 -o old.json -- true").exits(0);
    script(&folder, "-r 3 -o new.json", "sh -c :; sh -c :; :").exits(0);
    run(
        &folder,
        "diff old.json old.json --max-increase 0 -e page-faults",
    )
    .exits(0);
    let diff = run(&folder, "diff old.json new.json --max-increase 10%").exits(3);
    assert!(!diff.prints("page-faults:u").stderr.contains("warning"));
}

fn the_default_events_pass_no_gate_without_a_pmu() {
    let folder = Folder::new();
    for (file, rounds) in [("old", 100), ("new", 10_000)] {
        let work = format!("i=0; while [ $i -lt {rounds} ]; do i=$((i+1)); done");
        script(&folder, &format!("-o {file}"), &work).exits(0);
    }
    run(&folder, "diff old new --max-increase 50%")
        .exits(1)
        .prints("Undecided")
        .notes("-e instructions-translated:u");
}

fn a_background_job_passes_no_gate_unless_it_is_waited_for() {
    let folder = Folder::new();
    let gate = || run(&folder, "diff out out --strict --max-increase 1%");
    for event in ["page-faults", "wall-time"] {
        let options = format!("-e {event} -o out");
        for job in ["sleep 2", "setsid sleep 2", "sh -c 'sleep 2 &'"] {
            script(&folder, &options, &format!("{job} >/dev/null 2>&1 &"))
                .exits(0)
                .notes("left processes running");
            gate().exits(1).notes("a background job outlived");
        }
        script(&folder, &options, "sleep 0.1 & true | true; wait").exits(0);
        gate().exits(0);
    }
    let mut compare = pmcount(&folder, "compare -r 2 --json -e page-faults true");
    let compared = Run::of(compare.arg("sleep 2 >/dev/null 2>&1 &")).exits(0);
    let [whole, left] = [0, 1].map(|at| compared.json()[at].clone());
    assert!(whole["unfinished"].is_null() && left["unfinished"].is_string());
    assert_eq!(left["changes"][0]["verdict"], "unknown");
}

fn a_pipe_that_one_run_used_up_passes_no_gate() {
    for (options, command, is_whole) in [
        ("-r 2", "cat", false),
        ("-w 1", "cat", false),
        ("-r 1", "cat", true),
        ("-r 2", "true", true),
    ] {
        let (input, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"input").unwrap();
        drop(writer);
        let folder = Folder::new();
        let line = format!("stat --json -e page-faults {options} -- {command}");
        let counted = Run::of(pmcount(&folder, &line).stdin(input)).exits(0);
        assert_eq!(counted.json()["unfinished"].is_null(), is_whole, "{line}");
    }
}

fn variables_that_would_be_ignored_are_refused() {
    let folder = Folder::new();
    let with = |name, value, line| Run::of(pmcount(&folder, line).env(name, value));
    for line in ["stat -- true", "compare -r 2 true true"] {
        for (name, value) in [
            ("PMCOUNT_CALLS", "1"),
            ("PMCOUNT_CALLS", "maybe"),
            ("PMCOUNT_EVENT", "page-faults"),
            ("PMCOUNT_RESULTS", "out"),
        ] {
            assert_eq!(with(name, value, line).exits(1).notes(name).stdout, "");
        }
        with("PMCOUNT_CALLS", "0", line).exits(0);
        with("PMCOUNT_PROFILE", "out", line)
            .exits(0)
            .notes("PMCOUNT_PROFILE is passed on");
    }
    with("PMCOUNT_EVENT", "cycles", "stat -e page-faults -- true")
        .exits(0)
        .notes("PMCOUNT_EVENT is passed on");
}

fn a_command_that_failed_does_not_pass_the_gate() {
    let folder = Folder::new();
    script(&folder, "-o old.json", "sh -c :; sh -c :; :").exits(0);
    let gate = || run(&folder, "diff old.json new.json --max-increase 1%");
    let ignored = run(&folder, "stat --json -i -r 3 -o new.json -- false").exits(1);
    gate().exits(1).notes("3 of 3 runs failed");
    assert_eq!(ignored.json()["failed_runs"], 3);

    let stopped = run(&folder, "stat --json -r 3 -- false").exits(1);
    folder.write("new.json", &stopped.stdout);
    gate().exits(1).notes("did not finish");
    assert!(stopped.json()["unfinished"].is_string());
}

fn a_refused_steadying_option_is_saved() {
    let run = run(&Folder::new(), "stat --json -q -r 2 --cpu 99999 -- true").exits(0);
    let warning = run
        .stderr
        .lines()
        .find_map(|it| it.strip_prefix("warning: "));
    let warning = warning.unwrap();
    assert!(
        run.json()["notes"]
            .as_array()
            .unwrap()
            .contains(&warning.into())
    );
    assert_eq!(run.stderr.matches(warning).count(), 1);
    let machine = &run.json()["machine"];
    assert_eq!(machine["refused"], serde_json::json!(["pin"]));
    assert_eq!(machine["engine"], "perf");
}

fn options_that_mean_something_else_in_perf_say_what_they_do() {
    let folder = Folder::new();
    run(&folder, "stat -i --cpu 0 -- true")
        .notes("children are still counted")
        .notes("only the command is counted");
    run(&folder, "stat --help")
        .prints("children are still counted")
        .prints("other tasks on it are not counted");
    let spelt_out = run(&folder, "stat -q --ignore-failure -e page-faults -- true");
    assert_eq!(spelt_out.exits(0).stderr, "");
}

/// What `stat` writes to stderr, if that is a terminal.
fn on_a_terminal(arguments: &str) -> String {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: both descriptors are writable, and new once the call has succeeded.
    let (mut screen, terminal) = unsafe {
        let opened = libc::openpty(
            &mut ours,
            &mut theirs,
            ptr::null_mut(),
            ptr::null(),
            ptr::null(),
        );
        assert_eq!(opened, 0);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    let output = pmcount(&Folder::new(), arguments)
        .env("TERM", "xterm")
        .stderr(terminal)
        .output();
    assert!(output.unwrap().status.success());
    let mut shown = Vec::new();
    // A terminal that nobody holds open ends with an error.
    let _ = screen.read_to_end(&mut shown);
    String::from_utf8(shown).unwrap()
}

fn a_bar_shows_only_for_long_runs_on_a_terminal() {
    let long = "stat -q -e wall-time -r 3 -- sleep 0.5";
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(run(&Folder::new(), long).exits(0).stderr, ""));
        assert_eq!(on_a_terminal("stat -q -e wall-time -- true"), "");
        let shown = on_a_terminal(long);
        assert!(shown.contains("run 3 of 3"), "{shown:?}");
    });
}
