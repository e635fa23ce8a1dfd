use std::panic;
use std::sync::mpsc;

use pmcount::Counter;
use pmcount::ErrorKind::{InvalidInput, NoPmu, NoValue, OverBudget};
use pmcount::bench::{Repeat, assert_budget, check_budget};
use support::assembly::nops;
use support::assert_refused;
use support::pages::take_faults;
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        the_limit_is_inclusive,
        a_failure_points_at_the_caller,
        a_budget_needs_one_counted_event,
        an_event_that_is_not_here_never_passes: NoPmu,
        every_stepped_run_must_keep_the_budget: X86,
    ]
}

fn the_limit_is_inclusive() {
    let check = |limit| check_budget("page-faults", limit, || take_faults(12));
    assert_eq!(check(12).unwrap().as_u64(), Some(12));
    assert_refused(
        check(11),
        OverBudget,
        &["`page-faults:u` is 12", "at most 11"],
    );
}

fn a_failure_points_at_the_caller() {
    let (sender, reports) = mpsc::channel();
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        sender.send(panic.to_string()).unwrap()
    }));
    let outcomes = [2, 1].map(|limit| {
        panic::catch_unwind(|| assert_budget("page-faults", limit, || take_faults(2))).is_ok()
    });
    panic::set_hook(usual);
    assert_eq!(outcomes, [true, false]);
    let report = reports.recv().unwrap();
    assert!(
        report.contains(file!()) && report.contains("over budget"),
        "{report}"
    );
}

fn a_budget_needs_one_counted_event() {
    assert_refused(
        check_budget("page-faults,task-clock", 1, || ()),
        InvalidInput,
        &["one event"],
    );
    let summary = Repeat::new("page-faults").run(|| ()).unwrap();
    assert_refused(
        summary.check_budget("cycles", 1),
        InvalidInput,
        &["cycles:u", "not counted"],
    );
}

fn an_event_that_is_not_here_never_passes() {
    assert_refused(check_budget("cycles", u64::MAX, || ()), NoPmu, &["cycles"]);
    let builder = Counter::builder("page-faults").optional("cycles");
    let summary = Repeat::with_builder(builder).run(|| ()).unwrap();
    assert_refused(
        summary.check_budget("cycles", u64::MAX),
        NoValue,
        &["absent"],
    );
}

fn every_stepped_run_must_keep_the_budget() {
    const STEPPED: &str = "instructions-stepped:u";
    let alternating = || {
        let mut is_long = false;
        move || {
            is_long = !is_long;
            if is_long {
                nops::<1300>()
            }
        }
    };
    assert_budget(STEPPED, 1_400, alternating());
    let over = check_budget(STEPPED, 1_200, alternating());
    assert_refused(over, OverBudget, &["is 1,3", "at most 1,200", "maximum"]);

    let limited = Repeat::with_builder(Counter::builder(STEPPED).step_limit(500));
    let summary = limited.run(alternating()).unwrap();
    assert_refused(
        summary.check_budget(STEPPED, u64::MAX),
        NoValue,
        &["step limit"],
    );
}
