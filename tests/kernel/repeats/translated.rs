//! Repeats and budgets of the translated events.

use std::thread;

use pmcount::ErrorKind::{Conflict, OverBudget};
use pmcount::bench::{Repeat, Summary, assert_budget, check_budget};
use pmcount::{Counter, Target};
use support::assembly::{nops, spin, spin_instructions};
use support::assert_refused;
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        runs_are_exact: Translator + Release,
        instructions_and_branches_have_no_length_limit: Translator,
        the_functions_add_up_to_the_mean: Translator,
        a_rare_cost_is_in_the_mean_and_a_long_region_runs_few_times: Translator,
        every_run_must_keep_the_budget: Translator,
        inherited_threads_are_counted: Translator,
        first_of_falls_back_and_notes_why: Translator + NoPmu,
        other_targets_and_events_are_refused,
    ]
}

const INSTRUCTIONS: &str = "instructions-translated:u";
const BRANCHES: &str = "branches-translated:u";

#[track_caller]
fn steady(summary: &Summary, event: &str) -> u64 {
    let event = summary.event(event).unwrap();
    assert_eq!(
        (event.min(), event.missing().len()),
        (event.max(), 0),
        "{summary}"
    );
    event.min().unwrap().as_u64().unwrap()
}

fn runs_are_exact() {
    let repeat = Repeat::new(INSTRUCTIONS).warm_up(0);
    let empty = repeat.run(|| ()).unwrap();
    let prepared = repeat
        .run_with_setup(nops::<500>, |()| nops::<100>())
        .unwrap();
    assert_eq!(
        [&empty, &prepared].map(|it| steady(it, INSTRUCTIONS)),
        [0, 100]
    );
    assert_eq!((prepared.runs(), prepared.notes()), (1024, &[][..]));
}

fn instructions_and_branches_have_no_length_limit() {
    const MORE: u64 = 5_000_000;
    let builder = Counter::builder([BRANCHES, INSTRUCTIONS]).step_limit(10);
    let repeat = Repeat::with_builder(builder);
    let [short, long] = [1, 1 + MORE].map(|turns| repeat.run(|| spin(turns)).unwrap());
    assert_eq!(
        [INSTRUCTIONS, BRANCHES].map(|event| steady(&long, event) - steady(&short, event)),
        [spin_instructions(MORE), MORE]
    );
}

fn the_functions_add_up_to_the_mean() {
    #[inline(never)]
    fn spins(turns: u64) {
        spin(turns);
    }
    let builder = Counter::builder([INSTRUCTIONS, BRANCHES]).trace_calls(true);
    let repeat = Repeat::with_builder(builder).warm_up(1).runs(3);
    let mut turns = [10, 9000, 5000, 7000].into_iter();
    let summary = repeat.run_with_setup(|| turns.next().unwrap(), |turns| spins(*turns));
    let summary = summary.unwrap();
    for (event, total, calls) in [(INSTRUCTIONS, 42_000, Some(3)), (BRANCHES, 21_000, None)] {
        let event = summary.event(event).unwrap();
        let functions = event.functions().unwrap();
        assert_eq!(functions.iterations(), 3);
        assert_eq!(
            functions.total() as f64 / 3.0,
            event.mean().unwrap().as_f64()
        );
        let largest = &functions.all()[0];
        assert!(largest.name().ends_with("::spins"), "{functions}");
        assert!(
            (total..total + 90).contains(&largest.count()),
            "{functions}"
        );
        assert_eq!(largest.calls(), calls);
    }
    assert!(summary.notes().is_empty(), "{summary}");
}

fn a_rare_cost_is_in_the_mean_and_a_long_region_runs_few_times() {
    let mean_with = |rare_turns| {
        let mut calls = 0;
        let summary = Repeat::new(BRANCHES).run(|| {
            calls += 1;
            spin(if calls % 700 == 0 { rare_turns } else { 1 });
        });
        summary.unwrap().events()[0].mean().unwrap().as_f64()
    };
    assert_eq!(mean_with(1 + 1024 * 50) - mean_with(1), 50.0);
    let long = Repeat::new(INSTRUCTIONS)
        .warm_up(0)
        .run(|| spin(40_000_000));
    assert_eq!(long.unwrap().runs(), 4);
}

fn every_run_must_keep_the_budget() {
    let alternating = || {
        let mut is_long = false;
        move || {
            is_long = !is_long;
            spin(if is_long { 1_300 } else { 1 });
        }
    };
    assert_budget(BRANCHES, 1_350, alternating());
    let over = check_budget(BRANCHES, 1_299, alternating());
    assert_refused(over, OverBudget, &["is 1,3", "maximum"]);
}

fn inherited_threads_are_counted() {
    const TURNS: u64 = 1_000_000;
    let work = spin_instructions(TURNS);
    for (inherit, expected) in [(false, 0..work / 2), (true, work..work * 3 / 2)] {
        let repeat = Repeat::with_builder(Counter::builder(INSTRUCTIONS).inherit(inherit));
        let summary = repeat.run(|| thread::spawn(|| spin(TURNS)).join()).unwrap();
        let counted = summary.events()[0].min().unwrap().as_u64().unwrap();
        assert!(expected.contains(&counted), "{summary}");
    }
}

fn first_of_falls_back_and_notes_why() {
    for inherit in [false, true] {
        let builder = Counter::first_of(["instructions", INSTRUCTIONS, "wall-time"]);
        let summary = Repeat::with_builder(builder.inherit(inherit))
            .run(|| ())
            .unwrap();
        assert_eq!(
            (summary.events().len(), summary.events()[0].name()),
            (1, INSTRUCTIONS)
        );
        assert!(
            matches!(summary.notes(), [note] if note.contains("`instructions:u`: this machine has no PMU")),
            "{summary}"
        );
    }
}

fn other_targets_and_events_are_refused() {
    let process = Counter::builder(INSTRUCTIONS).target(Target::ThisProcess);
    let mixed = Counter::builder(["page-faults", INSTRUCTIONS]);
    for (builder, words) in [(process, "this thread"), (mixed, "measure the translator")] {
        let summary = Repeat::with_builder(builder).run(|| panic!("it ran"));
        assert_refused(summary, Conflict, &[words]);
    }
}
