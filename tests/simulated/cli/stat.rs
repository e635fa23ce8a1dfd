//! Counts of a program whose length is known.

use std::process::Command;

use simulator::{Disturbance, Machine};
use support::folder::{Folder, Run};
use support::{Test, host_trial};

/// Each task's loop and exit, the parent's 11 instructions before, and the child's two.
const INSTRUCTIONS: u64 = 3 * 2004 + 11 + 2;

pub fn tests() -> Vec<Test> {
    let lacks =
        |tool| !(Command::new(tool).arg("--version").output()).is_ok_and(|it| it.status.success());
    let trials = [
        host_trial(
            "counts_exactly_the_command_with_its_child_and_thread",
            exact,
        ),
        host_trial("instructions_agree_with_perf", agrees_with_perf)
            .ignored_if(lacks("perf"), "needs perf"),
        host_trial("interrupts_are_subtracted", interrupts_are_subtracted),
        host_trial(
            "the_default_list_has_hardware_events_and_metrics",
            default_list,
        ),
        host_trial("too_many_events_are_shown_as_estimates", multiplexed),
        host_trial(
            "a_wait_that_the_kernel_forgets_is_not_exact",
            forgotten_wait,
        ),
        host_trial("the_table_is_scaled_and_the_json_is_not", scaled),
    ];
    let lacks_cc = lacks("cc");
    trials
        .map(|trial| trial.ignored_if(lacks_cc, "needs cc"))
        .into()
}

/// Runs `tool` on the rig, with `-- ./family` after its arguments.
fn count(machine: Machine, tool: &str, arguments: &str) -> Run {
    let folder = Folder::with("family.s", include_str!("family.s"));
    let in_folder = |program, arguments: &str| {
        let mut command = Command::new(program);
        command
            .current_dir(folder.path(""))
            .args(arguments.split(' '));
        command
    };
    Run::of(&mut in_folder("cc", "-nostdlib -static family.s -o family")).exits(0);
    let outcome = machine
        .run(in_folder(tool, &format!("{arguments} -- ./family")))
        .unwrap();
    let run = Run {
        status: outcome.status.code(),
        stdout: outcome.stdout,
        stderr: outcome.stderr,
    };
    run.exits(0)
}

fn stat(machine: Machine, options: &str) -> Run {
    count(
        machine,
        env!("CARGO_BIN_EXE_pmcount"),
        &format!("stat {options}"),
    )
}

fn exact() {
    let json = stat(Machine::intel_skylake(), "--json -r 2 -e instructions").json();
    assert_eq!(
        [&json["events"][0]["min"], &json["events"][0]["max"]],
        [INSTRUCTIONS; 2]
    );
}

fn agrees_with_perf() {
    for event in ["instructions:u", "instructions:uk"] {
        let ours = stat(Machine::intel_skylake(), &format!("--json -e {event}")).json();
        let perf = count(
            Machine::intel_skylake(),
            "perf",
            &format!("stat -x, -e {event}"),
        );
        perf.notes(&format!("{},,{event}", ours["events"][0]["min"]));
    }
}

fn interrupts_are_subtracted() {
    let machine = Machine::amd_zen2().every(100, Disturbance::Interrupt);
    let json = stat(machine, "--json -e instructions-minus-irqs:u,instructions").json();
    assert_eq!(json["events"][0]["min"], INSTRUCTIONS);
    assert!(json["events"][1]["min"].as_u64() > Some(INSTRUCTIONS + 50));
}

fn default_list() {
    let run = stat(Machine::intel_skylake(), "-r 1").prints("branch-miss-rate");
    assert_eq!(run.row("instructions:u")[1], "6,025");
    assert_eq!(run.row("cycles:u")[1], "6,026");
    assert_eq!(run.row("instructions-per-cycle")[1], "1.000");
}

fn scaled() {
    let alias = "/sys/bus/event_source/devices/cpu/events/work";
    let machine = Machine::intel_skylake()
        .file(alias, "event=0xc0")
        .file(&format!("{alias}.scale"), "0.5")
        .file(&format!("{alias}.unit"), "pairs");
    let run = stat(machine.clone(), "-e cpu/work,name=done/u");
    assert_eq!(run.row("done")[1], "3,012.50 pairs");
    let json = stat(machine, "--json -e cpu/work/u").json();
    assert_eq!(json["events"][0]["min"], INSTRUCTIONS);
}

fn forgotten_wait() {
    let stat_with_turns_of = |instructions| {
        let machine = Machine::amd_zen2().general_registers(1);
        let machine = machine
            .loses_time_at_exit(true)
            .rotation_period(instructions);
        stat(machine, "-e instructions,branches")
    };
    let run = stat_with_turns_of(1_500);
    assert_eq!(run.row("instructions:u")[1], "~6,025");
    let run = stat_with_turns_of(u64::MAX).notes("never ran");
    assert_eq!(run.row("instructions:u")[1], "6,025");
}

fn multiplexed() {
    let machine = Machine::amd_zen2()
        .general_registers(2)
        .rotation_period(100);
    let run = stat(
        machine,
        "-e instructions,cycles,branches,branch-misses,page-faults",
    );
    let run = run.notes("instructions:u: multiplexed in 1 of 1 run");
    let estimate = run.row("instructions:u")[1]
        .strip_prefix('~')
        .unwrap()
        .replace(',', "");
    assert!(
        estimate.parse::<u64>().unwrap().abs_diff(INSTRUCTIONS) < 60,
        "{estimate}"
    );
    assert!(run.row("page-faults:u")[1].parse::<u64>().is_ok());
}
