//! The command's input and output.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use support::folder::{Folder, Run};
use support::{Test, tests};

use super::program::{pmcount, run, script, times_run};

pub fn tests() -> Vec<Test> {
    tests![
        a_pipe_that_several_runs_share_gets_a_note,
        so_does_a_pipe_among_the_arguments,
        discarded_output_does_not_change_the_work,
    ]
}

fn a_pipe_that_several_runs_share_gets_a_note() {
    for (options, is_shared) in [("-r 3", true), ("-w 1", true), ("", false)] {
        let (input, mut feed) = io::pipe().unwrap();
        feed.write_all(b"b\na\n").unwrap();
        drop(feed);
        let arguments = format!("stat --json -e page-faults {options} -- sort");
        let run = Run::of(pmcount(&Folder::new(), &arguments).stdin(input));
        let run = run.exits(0).notes("a\nb\n");
        for told in [&run.stderr, &run.json()["notes"].to_string()] {
            assert_eq!(told.contains("standard input is a pipe"), is_shared);
        }
    }
}

fn so_does_a_pipe_among_the_arguments() {
    let folder = Folder::new();
    let made = Command::new("mkfifo").arg(folder.path("queue")).status();
    assert!(made.unwrap().success());
    for argument in ["queue", "--input=queue"] {
        let arguments = format!("stat -r 2 -e page-faults -- true {argument}");
        run(&folder, &arguments).notes("\"queue\" is a pipe");
    }
}

fn discarded_output_does_not_change_the_work() {
    let folder = Folder::new();
    // If grep stops at the first match of a named file, `seq` dies of the broken pipe.
    let text = "{ seq 500000 && echo >> ran; } | grep 1 /dev/fd/0";
    let run = script(&folder, "-q -r 2 -e page-faults", text).exits(0);
    assert_eq!(times_run(&folder), 2);
    assert!(run.stdout.starts_with("2 runs"));

    let mut json = pmcount(&folder, "stat --json -e page-faults -- sh -c");
    Run::of(json.arg(text).stderr(Stdio::null())).exits(0);
    assert_eq!(times_run(&folder), 3);
}
