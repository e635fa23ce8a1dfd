//! The tests of `tests/hardware`, on the rig: they pass on a sound machine, and each fails on some other.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use nix::sched::{sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use perf_event_open_sys::bindings::{PERF_COUNT_HW_INSTRUCTIONS, PERF_TYPE_HARDWARE};
use simulator::Defect::*;
use simulator::Disturbance::{ContextSwitch, Interrupt};
use simulator::{INTEL, Machine, Outcome, Quantity};
use support::cargo;
use support::process::{allowed_cpus, is_root};
use support::{Test, host_trial};

/// Built as this test was, because the suite's bounds depend on the build.
static SUITE: LazyLock<PathBuf> = LazyLock::new(|| {
    let profile = if cfg!(debug_assertions) {
        "test"
    } else {
        "release"
    };
    cargo!().executable_in(profile, "test", "hardware")
});

const MOVES: &str = "a_count_survives_moves_or_has_no_value";
const KERNEL_MODE: &str = "kernel_mode_is_counted_apart";
const WITHOUT_THE_KERNEL: &str = "readers_count_without_the_kernel_on_each_core_type";
const PATHS: &str = "readers_use_rdpmc_where_the_kernel_offers_it";
const OVERFLOWS: &str = "counts_survive_overflows";
const INTERRUPTS: &str = "counts_survive_interrupts";
const SUBTRACTS: &str = "subtraction_takes_interrupts_off";
const REFUSES: &str = "subtraction_is_refused_if_no_event_counts_interrupts";
const MULTIPLEXED: &str = "multiplexed_counts_are_estimates";
const R0420: &str = "r0420_counts_the_loop_or_is_refused";

/// Interrupts, overflows and turns of multiplexing come as often in a test as they do on silicon.
fn lively(machine: Machine) -> Machine {
    let machine = machine.randomly(300, Interrupt).every(3001, ContextSwitch);
    let machine = machine.max_period(12_000).rotation_period(100);
    machine.timeout(Duration::from_secs(600))
}

fn skylake() -> Machine {
    lively(Machine::intel_skylake())
}

fn hybrid() -> Machine {
    lively(Machine::intel_alder_lake())
}

/// As big.LITTLE under Linux 6.1, where a generic event cannot name its type of core.
fn big_little() -> Machine {
    let instructions = u64::from(PERF_COUNT_HW_INSTRUCTIONS);
    hybrid()
        .without_event(PERF_TYPE_HARDWARE, 4 << 32 | instructions)
        .without_atom_event(PERF_TYPE_HARDWARE, instructions)
}

/// A check, the defect that it must notice, a machine with that defect, and words of the failure.
/// A `|` separates words of which either will do.
#[rustfmt::skip]
fn defects() -> Vec<(&'static str, &'static str, Machine, &'static str)> {
    const WRONG: &str = "is outside";
    // A count that loses enough runs backwards.
    const TOO_LOW: &str = "is outside|Reversed";
    let with = |defect| skylake().defect(defect);
    let overcounting = |check, words| (check, "overcounting", with(ExtraInstructions), words);
    let irq_event = |quantity| skylake().raw_event(0x01cb, quantity);
    let never_preempted = skylake().file("/proc/thread-self/status", "nonvoluntary_ctxt_switches: 0");
    // A switch at random could fall in the trial at opening, which would refuse before the check is made.
    let lossy = || Machine::intel_skylake().defect(SwitchDropsCounts);
    let endless = || skylake().general_registers(64);
    vec![
        overcounting("every_handle_counts_the_loop", WRONG),
        overcounting("hardware_and_software_events_mix", WRONG),
        overcounting("a_reader_takes_off_its_own_cost", " for "),
        overcounting("readings_nest_and_keep_their_cost", WRONG),
        overcounting("every_fence_counts_the_loop", "miscounts"),
        overcounting("a_group_that_fits_is_exact_when_multiplexing_is_allowed", WRONG),
        overcounting("a_forked_child_gets_no_value_and_harms_nothing", WRONG),
        overcounting("events_switched_off_give_no_value_and_then_recover", "Count"),
        ("a_group_counts_instructions_and_branches", "extra_branches", with(ExtraBranches), WRONG),
        ("pause_and_resume_add_up", "no_pause", with(IgnoresDisable), WRONG),
        ("members_switched_off_are_never_zero", "no_pause", with(IgnoresDisable), "right: None"),
        (KERNEL_MODE, "no_kernel_mode", with(IgnoresKernelMode), "nothing in kernel mode"),
        ("inherit_adds_a_threads_instructions", "no_inheritance", with(IgnoresInherit), WRONG),
        ("threads_count_only_their_own_instructions", "shared_counts", with(CountsOtherThreads), WRONG),
        ("a_count_survives_sleeps", "lossy_switches", lossy(), TOO_LOW),
        (MOVES, "lossy_switches", lossy(), TOO_LOW),
        ("a_reader_survives_other_events_coming_and_going", "lossy_switches", lossy(), TOO_LOW),
        ("the_largest_group_counts_and_the_next_is_refused", "no_limit", endless(), "a larger group"),
        ("readers_past_the_registers_never_give_a_wrong_number", "no_limit", endless(), "more readers"),
        (MULTIPLEXED, "no_turns", skylake().rotation_period(u64::MAX), "take turns"),

        (WITHOUT_THE_KERNEL, "no_rdpmc", skylake().user_reads(false), "needs user-space reads"),
        (WITHOUT_THE_KERNEL, "no_rdpmc_on_a_hybrid", hybrid().user_reads(false), "needs user-space reads"),
        (WITHOUT_THE_KERNEL, "withheld_registers", skylake().withholds_registers(true), "no value"),
        (WITHOUT_THE_KERNEL, "withheld_registers_on_a_hybrid", hybrid().withholds_registers(true), "no value"),
        // Undisturbed, as each switch would bring the page's offset up to date, and hide the blanks.
        (WITHOUT_THE_KERNEL, "blank_registers_on_a_hybrid", Machine::intel_alder_lake().defect(BlankRegisters), "Count"),
        (PATHS, "withheld_registers_on_a_hybrid", hybrid().withholds_registers(true), "UserReadsOff"),
        ("require_rdpmc_agrees_with_the_path", "stuck_counters", skylake().stuck_instructions(true), "NotCounting"),

        (OVERFLOWS, "no_overflow", skylake().max_period(u64::MAX), "no overflow is due"),
        (OVERFLOWS, "lossy_overflows", with(OverflowDropsCounts), TOO_LOW),

        (INTERRUPTS, "no_interrupts", never_preempted, "met only 0 interrupts"),
        (INTERRUPTS, "costly_interrupts", with(CostlyInterrupts), WRONG),
        (REFUSES, "no_interrupts", Machine::intel_skylake(), "offers to subtract"),
        (REFUSES, "a_dead_event", irq_event(Quantity::Nothing), "offers to subtract"),
        (SUBTRACTS, "another_code", irq_event(Quantity::Nothing).raw_event(0x002c, Quantity::Interrupts), "that interrupts added"),
        (R0420, "another_meaning", lively(Machine::amd_zen2()).raw_event(0x0420, Quantity::Branches), WRONG),
    ]
}

/// Runs one check as the manual says to run them all, and as the user who started this test.
fn run(check: &str, machine: &Machine) -> Outcome {
    let user = if is_root() { "as_root" } else { "as_user" };
    let mut command = Command::new(&*SUITE);
    command.args([&format!("::{check}::{user}"), "--color=never"]);
    command.env("PMCOUNT_REQUIRE_PMU", "1");
    // Stepping through a backtrace would take minutes.
    command.env("RUST_BACKTRACE", "0");
    if check == MOVES {
        // The rig confines its guest to one CPU.
        let this_thread = Pid::from_raw(0);
        let all = sched_getaffinity(this_thread).unwrap();
        // SAFETY: the closure only makes a system call.
        unsafe { command.pre_exec(move || Ok(sched_setaffinity(this_thread, &all)?)) };
    }
    // These size their loops by the thread's CPU time, which does not include the proxy's.
    let is_timed = [INTERRUPTS, REFUSES, MULTIPLEXED].contains(&check);
    machine.clone().proxy(!is_timed).run(command).unwrap()
}

fn trial_of(check: &'static str, name: String, machine: Machine, words: [&'static str; 2]) -> Test {
    let body = move || {
        let Outcome { stdout, stderr, .. } = run(check, &machine);
        assert!(
            (words.iter()).all(|either| either.split('|').any(|it| stdout.contains(it))),
            "no {words:?} in:\n{stdout}{stderr}"
        );
    };
    host_trial(format!("{name}::{check}"), body)
        .ignored_if(check == MOVES && allowed_cpus().len() < 2, "needs two CPUs")
        .ignored_if(check == KERNEL_MODE && !is_root(), "needs root")
}

fn checks_with_a_defect() -> BTreeSet<&'static str> {
    defects().into_iter().map(|(check, ..)| check).collect()
}

fn every_check_has_a_defect() {
    let output = Command::new(&*SUITE).arg("--list").output().unwrap();
    let list = String::from_utf8(output.stdout).unwrap();
    let checks = list.lines().filter_map(|line| line.split("::").nth(1));
    assert_eq!(checks.collect::<BTreeSet<_>>(), checks_with_a_defect());
}

pub fn tests() -> Vec<Test> {
    let all_but = |left_out: &[&str]| {
        let checks = checks_with_a_defect().into_iter();
        checks.filter(|check| !left_out.contains(check)).collect()
    };
    let silvermont = lively(Machine::model(INTEL, 6, 0x37)).raw_event(0x01cb, Quantity::OneIn(32));
    let sound = [
        ("skylake", skylake(), all_but(&[REFUSES])),
        ("a_hybrid", hybrid(), all_but(&[REFUSES, MOVES])),
        (
            "big_little",
            big_little(),
            vec![WITHOUT_THE_KERNEL, PATHS, OVERFLOWS, INTERRUPTS],
        ),
        ("zen2", lively(Machine::amd_zen2()), vec![SUBTRACTS, R0420]),
        ("silvermont", silvermont, vec![REFUSES]),
    ];
    let mut trials = vec![host_trial(
        "every_check_has_a_defect",
        every_check_has_a_defect,
    )];
    for (name, machine, checks) in sound {
        let passes = |check| {
            trial_of(
                check,
                format!("passes_on_{name}"),
                machine.clone(),
                ["result: ok", " 1 passed"],
            )
        };
        trials.extend(checks.into_iter().map(passes));
    }
    for (check, defect, machine, words) in defects() {
        trials.push(trial_of(
            check,
            format!("notices_{defect}"),
            machine,
            [" 1 failed", words],
        ));
    }
    trials
}
