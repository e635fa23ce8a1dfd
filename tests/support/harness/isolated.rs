//! Runs a test in a process of its own, as root or as an ordinary user.

use std::env;
use std::process::ExitCode;

use libtest_mimic::{Completion, Failed};

use super::test::{Place, Process, Test, User};
use crate::needs::Need;
use crate::{pages, probe, process};

const REQUIRE_PMU_VARIABLE: &str = "PMCOUNT_REQUIRE_PMU";
/// A child's exit status when it cannot run its test. Its output is then the reason.
const IGNORED: u8 = 77;

/// Perf events treat root apart, so a test that needs them runs as both users. Root is never
/// refused, so a test of a refusal has no variant for it.
pub(super) fn for_each_user(test: Test) -> Vec<Test> {
    let needs_any = |needs: &[Need]| test.needs.iter().any(|need| needs.contains(need));
    let variant = |user, suffix| {
        let mut variant = test.clone();
        variant.name = format!("{}::{suffix}", test.name);
        variant.process().user = user;
        variant
    };
    let as_root = || variant(User::Root, "as_root");
    let as_user = || variant(User::Ordinary, "as_user");
    if !matches!(test.place, Place::Process(_)) {
        vec![test]
    } else if needs_any(&[Need::NoKernelMode, Need::NoWholeCpu, Need::ForeignProcess]) {
        vec![as_user()]
    } else if needs_any(&[Need::Root]) {
        vec![as_root()]
    } else if needs_any(&[Need::PerfEvents]) {
        vec![as_root(), as_user()]
    } else {
        vec![test]
    }
}

pub(super) fn start(test: &Test, process: &Process) -> Result<Completion, Failed> {
    let mut child = test.child()?;
    (process.prepare)(&mut child);
    let output = child.output()?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    match output.status.code() {
        // No test prints, so this also checks that the library never does.
        Some(0) if printed.is_empty() => Ok(Completion::Completed),
        Some(code) if code == i32::from(IGNORED) => Ok(Completion::ignored_with(printed)),
        _ => Err(format!("{}, after printing:\n{printed}", output.status).into()),
    }
}

pub(super) fn run_here(test: &Test, process: &Process) -> ExitCode {
    match try_here(test, process) {
        Ok(()) => ExitCode::SUCCESS,
        Err(reason) => {
            print!("{reason}");
            ExitCode::from(IGNORED)
        }
    }
}

fn try_here(test: &Test, process: &Process) -> Result<(), String> {
    (process.set_up)();
    // Checked as the user who started the tests: the other may be denied all perf events.
    assert_pmu_if_required(&test.needs);
    become_user(process.user)?;
    Need::first_unmet(&test.needs).map_or(Ok(()), Err)?;
    process::kill_after(process.deadline);
    if test.needs.contains(&Need::Pmu) {
        probe::stay_on_one_core_type();
    }
    pages::fault_in_code_and_stack();
    (test.body)()
}

fn assert_pmu_if_required(needs: &[Need]) {
    let required = env::var_os(REQUIRE_PMU_VARIABLE).is_some_and(|value| value == "1");
    for need in needs.iter().filter(|_| required) {
        if *need == Need::Pmu || *need == Need::Rdpmc && crate::needs::HAS_USER_READS {
            assert_eq!(need.unmet(), None, "{REQUIRE_PMU_VARIABLE} is set");
        }
    }
}

fn become_user(user: User) -> Result<(), String> {
    match (user, process::is_root()) {
        (User::Root, false) => Err("needs root".to_owned()),
        (User::Ordinary, true) => {
            process::become_nobody().map_err(|error| format!("needs an ordinary user: {error}"))
        }
        (User::Any, true) => process::become_nobody().or(Ok(())),
        _ => Ok(()),
    }
}
