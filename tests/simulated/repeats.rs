use pmcount::bench::{Figure, Repeat, Summary};
use pmcount::{Caveat, Counter, ErrorKind, Missing};
use simulator::Disturbance::{Interrupt, LosePmu, ReturnPmu};
use simulator::{Machine, guest};
use support::assembly::{nops, spin};
use support::assert_refused;
use support::{Test, trial};

fn brief(events: &str) -> Repeat {
    Repeat::new(events).warm_up(1).runs(3)
}

fn min(summary: &Summary, event: &str) -> u64 {
    summary
        .event(event)
        .unwrap()
        .min()
        .and_then(Figure::as_u64)
        .unwrap()
}

fn a_corrected_count_is_exact_and_needs_no_note() {
    guest::disturb_every(400, &[Interrupt]);
    let summary = brief("instructions-minus-irqs,cycles")
        .run(nops::<100>)
        .unwrap();
    assert_eq!(min(&summary, "instructions-minus-irqs"), 100);
    assert_eq!(summary.events()[0].cv(), Some(0.0));
    assert!(
        matches!(summary.notes(), [note] if note.contains("too small for cycles:u")),
        "{summary}"
    );
    assert!(summary.metric("instructions-per-cycle").is_some());
}

fn metrics_divide_the_right_events() {
    let events = "instructions,cycles,branches,branch-misses,dTLB-loads,dTLB-load-misses";
    let summary = brief(events).runs(1).run(|| spin(1000)).unwrap();
    let ratio = |above, below| Some(min(&summary, above) as f64 / min(&summary, below) as f64);
    let metrics: Vec<_> = summary
        .metrics()
        .iter()
        .map(|it| (it.name(), it.value()))
        .collect();
    let expected = [
        ("instructions-per-cycle", ratio("instructions", "cycles")),
        ("branch-miss-rate", ratio("branch-misses", "branches")),
        (
            "dTLB-load-miss-rate",
            ratio("dTLB-load-misses", "dTLB-loads"),
        ),
    ];
    assert_eq!(metrics, expected);
}

fn metrics_keep_to_one_privilege_level() {
    let summary = brief("instructions:u,cycles:uk,branches:uk,branch-misses:uk")
        .run(|| ())
        .unwrap();
    let names: Vec<_> = summary.metrics().iter().map(|it| it.name()).collect();
    assert_eq!(names, ["branch-miss-rate:uk"]);
}

fn a_lost_run_is_reported() {
    let mut run = 0;
    let region = || {
        run += 1;
        if run == 4 {
            guest::disturb_now(&[LosePmu, ReturnPmu]);
        }
        nops::<100>();
    };
    let summary = brief("instructions,cycles").runs(5).run(region).unwrap();
    assert!(
        summary.events()[0]
            .missing()
            .eq([(&*Missing::Lost.to_string(), 1)]),
        "{summary}"
    );
    assert!(min(&summary, "instructions") >= 100);
    assert!(summary.metric("instructions-per-cycle") > Some(0.0));
    assert_refused(
        summary.check_budget("instructions", u64::MAX),
        ErrorKind::NoValue,
        &["1 of 5"],
    );
}

fn multiplexed_figures_are_marked() {
    let events = "instructions,cycles,branches,branch-misses,cache-misses,page-faults";
    let repeat = Repeat::with_builder(Counter::builder(events).multiplex(true));
    let summary = repeat.warm_up(0).runs(2).run(|| spin(10_000)).unwrap();
    assert!(
        min(&summary, "instructions").abs_diff(20_000) < 2_000,
        "{summary}"
    );
    assert_eq!(
        [0, 5].map(|at| summary.events()[at].estimated_runs()),
        [2, 0]
    );
    assert!(summary.metrics()[0].is_estimate());
    assert_eq!(
        summary
            .to_string()
            .lines()
            .nth(2)
            .unwrap()
            .matches('~')
            .count(),
        3
    );
    assert_refused(
        summary.check_budget("instructions", u64::MAX),
        ErrorKind::NoValue,
        &["multiplexed"],
    );
}

fn caveats_become_notes() {
    let summary = brief("instructions").run(|| ()).unwrap();
    assert!(
        summary.notes().contains(&Caveat::SpecLockMap.to_string()),
        "{summary}"
    );
}

pub fn tests() -> Vec<Test> {
    let intel = Machine::intel_skylake;
    vec![
        trial(
            "a_corrected_count_is_exact_and_needs_no_note",
            intel(),
            a_corrected_count_is_exact_and_needs_no_note,
        )
        .release_only(),
        trial(
            "metrics_divide_the_right_events",
            intel(),
            metrics_divide_the_right_events,
        ),
        trial(
            "metrics_keep_to_one_privilege_level",
            intel(),
            metrics_keep_to_one_privilege_level,
        ),
        trial("a_lost_run_is_reported", intel(), a_lost_run_is_reported),
        trial(
            "multiplexed_figures_are_marked",
            Machine::amd_zen2()
                .general_registers(2)
                .rotation_period(250),
            multiplexed_figures_are_marked,
        ),
        trial(
            "caveats_become_notes",
            Machine::amd_zen2().spec_lock_map(true),
            caveats_become_notes,
        ),
    ]
}
