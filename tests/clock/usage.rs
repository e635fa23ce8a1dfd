//! The options, the notes, and how the command ends.

use support::folder::Run;
use support::{Test, tests};

use crate::rig::{FAULTS, Rig, Source, TRANSLATED};

pub fn tests() -> Vec<Test> {
    tests![
        what_no_clock_can_count_is_refused_before_the_command_starts,
        a_missing_pmu_leads_to_the_translated_event: NoPmu + Translator,
        a_translated_command_ends_as_it_would_alone: Translator + Simulator,
        a_counted_command_ends_as_it_would_alone: PerfEvents + Simulator,
    ]
}

fn what_no_clock_can_count_is_refused_before_the_command_starts() {
    let rig = Rig::new();
    for (options, status, message) in [
        ("--clock wall-time", 1, "a clock cannot count `wall-time`"),
        ("--clock instructions-stepped", 1, "a clock cannot count"),
        ("--clock peak-memory", 1, "a clock cannot count"),
        ("--clock instrctions", 1, "`instructions"),
        ("--per-thread", 2, "--clock"),
    ] {
        let run = rig.run(&format!("pmcount run {options} touch ran"));
        run.exits(status).notes(message);
        assert!(!rig.0.path("ran").exists());
    }
}

fn a_missing_pmu_leads_to_the_translated_event() {
    let run = Rig::new().run("pmcount run --clock instructions true");
    run.exits(1).notes("no PMU").notes(TRANSLATED.event);
}

fn a_translated_command_ends_as_it_would_alone() {
    ends_as_it_would_alone(TRANSLATED);
}

fn a_counted_command_ends_as_it_would_alone() {
    ends_as_it_would_alone(FAULTS);
}

fn ends_as_it_would_alone(source: Source) {
    let rig = Rig::new();
    let start = format!("pmcount run --clock {}", source.event);
    let script = |script| Run::of(rig.command(&format!("{start} sh -c")).arg(script));
    script("echo out; sleep 0.02; exit 7")
        .exits(7)
        .prints("out")
        .notes(&format!("one `{}`", source.event))
        .notes("advanced it by 20");
    assert_eq!(script("kill -TERM $$").status, None);
    // The output ends only when the process that was left behind has.
    script("(sleep 0.3; sleep 0.01 && echo late) &")
        .exits(0)
        .prints("late")
        .notes("now see the real clock");
    let missing = rig.run(&format!("{start} ./no-such-program"));
    missing.exits(1).notes("No such file");
}
