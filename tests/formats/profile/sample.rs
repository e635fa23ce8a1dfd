//! The samples, which every release must read as they are. Never record them again.
//!
//! `Profiler` wrote the first on the simulated PMU, posing as a Zen 2 with interrupts. It has two threads,
//! both kinds of argument, recursion, a flush, a pause for a label and an unfinished span. Each
//! `token` is 10 instructions.

use pmcount::Unit;
use pmcount::profile::{Amount, Profile, RecordKind};

fn sample() -> Profile {
    Profile::open(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/samples/profile-v1.pmprof"
    ))
    .unwrap()
}

/// A label, its calls, how many are unfinished, and its self and total amounts.
type Row<'a> = (&'a str, u64, u64, [u64; 3], [u64; 3]);

const SUMMARY: [Row<'_>; 5] = [
    (
        "token",
        1101,
        0,
        [11_010, 0, 30_453_265_461],
        [11_010, 0, 30_453_265_461],
    ),
    (
        "parse",
        1,
        0,
        [7_700, 0, 31_017_641_474],
        [18_700, 0, 61_458_315_304],
    ),
    ("check", 6, 0, [430, 0, 193_755_970], [430, 0, 193_755_970]),
    (
        "compile",
        1,
        0,
        [17, 0, 73_327_733],
        [19_008, 0, 61_642_182_143],
    ),
    ("left open", 1, 1, [3, 0, 16_046_711], [13, 0, 28_638_342]),
];

#[test]
fn the_sample_has_its_summary() {
    let summary = sample().summary().unwrap();
    let counted = |amounts: &[Amount]| [0, 1, 2].map(|event| amounts[event].counted());
    let mut rows = Vec::new();
    for label in summary.labels() {
        let mut amounts = label.self_amounts().iter().chain(label.total_amounts());
        assert!(amounts.all(|amount| amount.value().is_some() == (label.unfinished() == 0)));
        assert_eq!(label.lost(), 0);
        rows.push((
            label.label(),
            label.calls(),
            label.unfinished(),
            counted(label.self_amounts()),
            counted(label.total_amounts()),
        ));
    }
    assert_eq!(rows, SUMMARY);
}

#[test]
fn the_sample_has_its_machine_threads_and_arguments() {
    let mut profile = sample();
    let mut arguments = Vec::new();
    while let Some(record) = profile.next_record().unwrap() {
        if record.kind() == RecordKind::Begin {
            arguments.extend(record.argument().map(|argument| argument.to_string()));
        }
    }
    assert_eq!(arguments, ["1", "0", "src/lib.rs", "3", "2", "1", "0"]);
    let events: Vec<_> = profile
        .events()
        .iter()
        .map(|event| (event.name(), event.unit(), event.is_corrected()))
        .collect();
    assert_eq!(
        events,
        [
            ("instructions-minus-irqs:u", Unit::Count, true),
            ("page-faults:u", Unit::Count, false),
            ("wall-time", Unit::Nanoseconds, false)
        ]
    );
    assert_eq!(profile.events()[0].path(), "rdpmc");
    let threads: Vec<_> = profile
        .threads()
        .iter()
        .map(|thread| (thread.name(), thread.id()))
        .collect();
    assert_eq!(threads, [(Some("worker"), 29136), (Some("main"), 29101)]);
    assert_eq!(profile.process_id(), 29101);
    assert!(profile.cpu().contains("Zen 2"));
    assert!(matches!(profile.caveats(), [caveat] if caveat.starts_with("SpecLockMap is on")));
    assert_eq!(profile.warnings(), []);
}

/// `Profiler` wrote it with `wall-time`. A worker runs `check` under `build`, which waits and has hits.
#[test]
fn the_version_2_sample_has_its_hits_waiting_and_parent() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/samples/profile-v2.pmprof"
    );
    let (mut profile, mut records) = (Profile::open(path).unwrap().with_hits(), Vec::new());
    while let Some(it) = profile.next_record().unwrap() {
        let argument = it.argument().map(|it| it.to_string()).unwrap_or_default();
        let (kind, activity, parent) = (it.kind(), it.activity(), it.named_parent());
        records.push(format!(
            "{kind:?} {}({argument}) {activity:?} {parent:?}",
            it.label()
        ));
    }
    assert_eq!(
        records,
        [
            "Begin build() Running None",
            "Begin check(lib.rs) Running Some((0, 0))",
            "End check(lib.rs) Running Some((0, 0))",
            "Begin check(lib.rs) Waiting None",
            "End check(lib.rs) Waiting None",
            "Hit check(7) Running None",
            "Hit parse() Running None",
            "End build() Running None",
        ]
    );
    assert_eq!(profile.warnings(), []);
}
