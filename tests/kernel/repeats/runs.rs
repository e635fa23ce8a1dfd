use std::time::Duration;

use pmcount::ErrorKind::{Conflict, InvalidInput, UnknownEvent};
use pmcount::bench::{Metric, Repeat, Summary};
use pmcount::{Counter, Missing, Target};
use support::assembly::nops;
use support::assert_refused;
use support::pages::{FreshPages, take_faults};
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        statistics_leave_the_warm_up_out,
        set_up_and_drops_are_left_out,
        other_threads_are_counted_through_a_group,
        ratios_have_a_value_or_a_reason,
        only_a_small_region_gets_a_note,
        counts_from_elsewhere_are_summarized,
        bad_options_are_refused_before_any_run,
        an_absent_event_is_not_zero: NoPmu,
        stepped_runs_are_exact: X86,
        an_unused_result_is_still_computed: X86,
        runs_with_no_value_are_reported: X86,
    ]
}

fn spread(summary: &Summary, event: &str) -> [u64; 3] {
    let event = summary.event(event).unwrap();
    [event.min(), event.median(), event.max()].map(|it| it.unwrap().as_u64().unwrap())
}

fn statistics_leave_the_warm_up_out() {
    let mut faults = [500, 1, 30, 10, 20].into_iter();
    let repeat = Repeat::new("page-faults")
        .name("touch")
        .warm_up(2)
        .runs(3)
        .operations(4);
    let summary = repeat.run(|| take_faults(faults.next().unwrap())).unwrap();
    assert_eq!(faults.len(), 0);
    assert_eq!(spread(&summary, "page-faults"), [10, 20, 30]);
    assert_eq!(
        summary.to_string(),
        "touch: 3 runs of 4 operations, per operation\n  \
         event           min  median   max   cv\n  \
         page-faults:u  2.50       5  7.50  50%"
    );
}

struct FaultsOnDrop;

impl Drop for FaultsOnDrop {
    fn drop(&mut self) {
        take_faults(100);
    }
}

fn set_up_and_drops_are_left_out() {
    let setup = || {
        take_faults(50);
        (FreshPages::new(7), FaultsOnDrop)
    };
    for events in [
        "page-faults",
        "wall-time,page-faults",
        &["page-faults"; 17].join(","),
    ] {
        let summary = Repeat::new(events)
            .runs(4)
            .run_with_setup(setup, |(pages, _)| {
                pages.touch(7);
                FaultsOnDrop
            });
        assert_eq!(spread(&summary.unwrap(), "page-faults"), [7; 3], "{events}");
    }
}

fn other_threads_are_counted_through_a_group() {
    let least = |builder| {
        let region = || std::thread::spawn(|| take_faults(200)).join();
        spread(
            &Repeat::with_builder(builder).runs(3).run(region).unwrap(),
            "page-faults",
        )[0]
    };
    let builder = Counter::builder("page-faults");
    assert!(least(builder.clone().inherit(false)) < 50);
    assert!((200..250).contains(&least(builder.clone())));
    assert!((200..250).contains(&least(builder.clone().inherit(true))));
    assert!((200..250).contains(&least(builder.target(Target::ThisProcess))));
}

fn ratios_have_a_value_or_a_reason() {
    let summary = Repeat::new("page-faults,minor-faults,dummy")
        .metric(Metric::ratio("minor", "minor-faults", "page-faults"))
        .metric(Metric::ratio("none", "dummy", "page-faults"))
        .metric(Metric::ratio("undefined", "page-faults", "dummy"))
        .run(|| take_faults(3))
        .unwrap();
    let values = ["minor", "none", "undefined"].map(|name| summary.metric(name));
    assert_eq!(values, [Some(1.0), Some(0.0), None]);
    assert_eq!(summary.metrics()[2].missing(), Some("dummy:u is 0"));
}

fn only_a_small_region_gets_a_note() {
    let repeat = Repeat::new("wall-time,page-faults").warm_up(0).runs(2);
    let small = repeat.run(|| ()).unwrap();
    assert!(
        matches!(small.notes(), [note] if note.contains("too small for wall-time")),
        "{small}"
    );
    let large = repeat
        .run(|| std::thread::sleep(Duration::from_millis(50)))
        .unwrap();
    assert!(large.notes().is_empty(), "{large}");
}

fn counts_from_elsewhere_are_summarized() {
    let run = |events, faults| {
        Counter::builder(events)
            .group_reader()
            .unwrap()
            .measure(|| take_faults(faults))
            .1
    };
    let runs = [9, 3, 5].map(|faults| run("page-faults", faults));
    let summary = Summary::from_runs("a\u{1b}[2J\nb", &runs)
        .unwrap()
        .with_note("c\r\u{202e}");
    assert_eq!(spread(&summary, "page-faults"), [3, 5, 9]);
    let table = summary.to_string();
    assert!(table.starts_with(r"a\u{1b}[2J\nb: 3 runs") && table.ends_with(r"note: c\r\u{202e}"));

    assert_refused(summary.with_operations(0), InvalidInput, &["0 operations"]);
    assert_refused(Summary::from_runs("", &[]), InvalidInput, &["0 runs"]);
    let uneven = [run("page-faults", 1), run("minor-faults", 1)];
    assert_refused(Summary::from_runs("", &uneven), InvalidInput, &["index 1"]);
}

fn bad_options_are_refused_before_any_run() {
    let faults = || Repeat::new("page-faults");
    let per_fault = |event| Metric::ratio("mine", event, "page-faults");
    let many = Repeat::new(["page-faults"; 17]).runs(Repeat::MAX_RUNS);
    for (repeat, kind, words) in [
        (faults().runs(0), InvalidInput, "1 to 1,000,000"),
        (faults().runs(1_000_001), InvalidInput, "1 to 1,000,000"),
        (faults().warm_up(1_000_001), InvalidInput, "warm-up"),
        (faults().runs(usize::MAX), InvalidInput, "1 to 1,000,000"),
        (faults().warm_up(usize::MAX), InvalidInput, "warm-up"),
        (many, InvalidInput, "16,000,000"),
        (faults().operations(0), InvalidInput, "0 operations"),
        (
            faults().metric(per_fault("cycles")),
            InvalidInput,
            "`mine` needs `cycles:u`",
        ),
        (
            faults().metric(per_fault("cycles,faults")),
            InvalidInput,
            "one event",
        ),
        (faults().metric(per_fault("cylces")), UnknownEvent, "cylces"),
        (
            faults()
                .metric(per_fault("faults"))
                .metric(per_fault("faults")),
            InvalidInput,
            "two metrics",
        ),
        (Repeat::new("cylces"), UnknownEvent, "cylces"),
        (
            Repeat::new("page-faults,instructions-stepped"),
            Conflict,
            "alone",
        ),
    ] {
        assert_refused(repeat.run(|| unreachable!()), kind, &[words]);
    }
}

fn an_absent_event_is_not_zero() {
    let builder = Counter::builder("page-faults").optional("instructions,cycles");
    let summary = Repeat::with_builder(builder).runs(2).run(|| ()).unwrap();
    let cycles = summary.event("cycles").unwrap();
    assert_eq!((cycles.min(), cycles.cv()), (None, None));
    assert!(cycles.missing().eq([(&*Missing::Absent.to_string(), 2)]));
    assert_eq!(summary.metrics()[0].name(), "instructions-per-cycle");
    assert_eq!(summary.metrics()[0].value(), None);
    assert!(
        summary.notes().iter().any(|note| note.contains("cycles")),
        "{summary}"
    );
}

fn stepped_runs_are_exact() {
    const STEPPED: &str = "instructions-stepped:u";
    let repeat = Repeat::new(STEPPED);
    let empty = repeat.run(|| ()).unwrap();
    let plain = repeat.run(nops::<100>).unwrap();
    let prepared = repeat
        .run_with_setup(nops::<500>, |()| nops::<100>())
        .unwrap();
    for (summary, expected) in [(empty, 0), (plain, 100), (prepared, 100)] {
        let [min, _, max] = spread(&summary, STEPPED);
        // Without inlining, the calls down to the region are counted too.
        let slack = if cfg!(debug_assertions) { 100 } else { 0 };
        assert!(
            min == max && (expected..=expected + slack).contains(&min),
            "{summary}"
        );
        assert!(summary.notes().is_empty(), "{summary}");
    }
}

fn an_unused_result_is_still_computed() {
    let mix =
        |seed: &mut u64| (0..50).fold(*seed, |it, _| (it ^ it >> 7).wrapping_mul(0x9e37_79b9));
    let summary = Repeat::new("instructions-stepped")
        .runs(1)
        .run_with_setup(|| 1, mix)
        .unwrap();
    assert!(
        spread(&summary, "instructions-stepped")[0] >= 150,
        "{summary}"
    );
}

fn runs_with_no_value_are_reported() {
    let builder = Counter::builder("instructions-stepped").step_limit(400);
    let mut is_long = [false, true, false, true, false].into_iter();
    let region = |is_long: &mut bool| {
        if *is_long {
            nops::<500>()
        } else {
            nops::<200>()
        }
    };
    let repeat = Repeat::with_builder(builder).warm_up(0).runs(5);
    let summary = repeat
        .run_with_setup(|| is_long.next().unwrap(), region)
        .unwrap();
    let [min, _, max] = spread(&summary, "instructions-stepped");
    assert!(min == max && (200..400).contains(&min), "{summary}");
    assert!(
        summary
            .to_string()
            .contains("no value in 2 of 5 runs: the region ran past the step limit")
    );
}
