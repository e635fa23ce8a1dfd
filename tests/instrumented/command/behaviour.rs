//! The command behaves as it does alone.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use support::folder::Run;
use support::{Test, tests};

use super::rig::{LINKINGS, Rig};

pub fn tests() -> Vec<Test> {
    tests![
        it_has_its_own_path_arguments_environment_descriptors_and_addresses,
        handlers_see_the_original_addresses_and_registers,
        interrupted_calls_masks_and_queued_signals_are_as_they_were,
        a_read_only_stack_and_odd_flags_cause_no_fault,
        a_child_can_be_stopped_and_continued,
        a_job_handles_ctrl_z_before_it_stops: Root,
        children_may_be_killed_or_stopped_as_they_are_born,
        code_that_changes_is_never_run_stale,
        scripts_pipelines_and_statuses_work,
        what_the_command_leaves_running_goes_on_natively,
        a_command_that_cannot_start_is_named,
    ]
}

fn in_each_linking(programs: &[&str]) {
    for linking in LINKINGS {
        let rig = Rig::with_guest(linking);
        for program in programs {
            let counted = rig
                .count_as_native(&format!("./guest {program}"))
                .assert_whole();
            assert!(counted.status.success() && !counted.stdout.is_empty());
        }
    }
}

fn it_has_its_own_path_arguments_environment_descriptors_and_addresses() {
    in_each_linking(&["identity and more"]);
}

fn handlers_see_the_original_addresses_and_registers() {
    in_each_linking(&["faults", "overflow"]);
}

fn interrupted_calls_masks_and_queued_signals_are_as_they_were() {
    in_each_linking(&["interruptions", "masks", "idle"]);
}

fn a_read_only_stack_and_odd_flags_cause_no_fault() {
    in_each_linking(&["oddities"]);
}

fn a_child_can_be_stopped_and_continued() {
    in_each_linking(&["jobs"]);
}

fn a_job_handles_ctrl_z_before_it_stops() {
    let rig = Rig::with_guest("");
    let line = "./guest shell pmcount stat -e instructions-translated:u ./guest editor";
    let job = Run::of(&mut rig.command(line)).exits(0).stdout;
    assert!(
        job.starts_with("tidied\nstatus 147f\n") && job.ends_with("status 500\n"),
        "{job}"
    );
}

fn children_may_be_killed_or_stopped_as_they_are_born() {
    Rig::with_guest("-static")
        .count_as_native("./guest races")
        .assert_whole();
}

fn code_that_changes_is_never_run_stale() {
    in_each_linking(&["rewriting", "views", "churn", "overlaid"]);
}

fn with_script(text: &str) -> Rig {
    let rig = Rig::new();
    let script = rig.0.write("script", format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
    rig
}

fn scripts_pipelines_and_statuses_work() {
    let rig = with_script("echo $0 $1; printf 'b\\na\\n' | sort | gzip | gzip -d; exit 3");
    let counted = rig.count_as_native("./script word").assert_whole();
    assert_eq!(counted.stdout, b"./script word\na\nb\n");
    assert_eq!(
        (counted.status.code(), counted.summary.failed_runs()),
        (Some(3), 1)
    );
}

fn what_the_command_leaves_running_goes_on_natively() {
    let rig = with_script("(until [ -e go ]; do :; done; echo on >went) >/dev/null 2>&1 &");
    let counted = rig.count("", "./script");
    rig.0.write("go", "");
    counted.assert_lacks("left processes running");
    while !rig.0.path("went").exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn a_command_that_cannot_start_is_named() {
    let rig = Rig::new();
    rig.0.write("text", "");
    Run::of(&mut rig.stat("", "./missing"))
        .exits(1)
        .notes("`./missing`: No such file");
    Run::of(&mut rig.stat("", "./text"))
        .exits(1)
        .notes("Permission denied");
}
