//! Bad input, full disks and the environment.

use std::{env, fs};

use pmcount::profile::{Profile, Warning};
use pmcount::{ErrorKind, Profiler};

use crate::support::recording::Recording;
use crate::support::suite::{Test, tests};
use crate::support::{assert_refused, process};

pub const TESTS: &[Test] = tests![
    bad_events_leave_an_old_file_alone,
    a_file_has_one_writer_at_a_time,
    a_full_disk_comes_back_from_finish,
    the_file_size_limit_does_not_end_the_program,
    a_thread_without_counters_records_lost_spans,
    an_overlong_label_is_reported,
    the_environment_switches_it_on,
];

fn record(profiler: &Profiler, spans: u32) {
    let label = profiler.label("span");
    (0..spans).for_each(|_| drop(profiler.span(label)));
}

fn bad_events_leave_an_old_file_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "precious").unwrap();
    assert_refused(
        Profiler::create(&file, "wall-tme"),
        ErrorKind::UnknownEvent,
        &["wall-time"],
    );
    assert_refused(
        Profiler::create(&file, "instructions-stepped,wall-time"),
        ErrorKind::Conflict,
        &["alone"],
    );
    assert_eq!(fs::read_to_string(&file).unwrap(), "precious");
    assert_refused(
        Profiler::create("/no/such/folder/run", "wall-time"),
        ErrorKind::Io,
        &["/no/such/folder/run"],
    );
}

fn a_full_disk_comes_back_from_finish() {
    let profiler = Profiler::create("/dev/full", "wall-time").unwrap();
    record(&profiler, 20_000);
    for _ in 0..2 {
        assert_eq!(
            assert_refused(profiler.finish(), ErrorKind::Io, &["/dev/full"]).errno(),
            Some(libc::ENOSPC)
        );
    }
}

fn the_file_size_limit_does_not_end_the_program() {
    let recording = Recording::start("wall-time");
    let limit = libc::rlimit {
        rlim_cur: 200_000,
        rlim_max: 200_000,
    };
    // SAFETY: `limit` is live.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
    record(&recording.profiler, 50_000);
    assert_eq!(
        recording.profiler.finish().unwrap_err().errno(),
        Some(libc::EFBIG)
    );
    let mut profile = Profile::open(recording.path()).unwrap();
    assert!(profile.summary().unwrap().get("span").unwrap().calls() > 4_000);
    assert_eq!(profile.warnings(), [Warning::CutShort]);
}

fn a_thread_without_counters_records_lost_spans() {
    let recording = Recording::start("page-faults");
    process::deny_syscall(libc::SYS_perf_event_open, libc::EMFILE);
    record(&recording.profiler, 3);
    let mut profile = recording.finish();
    let summary = profile.summary().unwrap();
    let span = summary.get("span").unwrap();
    assert_eq!(
        (span.calls(), span.lost(), span.self_amounts()[0].value()),
        (3, 3, None)
    );
    assert!(
        profile.warnings()[0].to_string().contains("open files"),
        "{:?}",
        profile.warnings()
    );
}

fn an_overlong_label_is_reported() {
    let recording = Recording::start("wall-time");
    let profiler = &recording.profiler;
    for length in [1 << 20, (1 << 20) + 1] {
        drop(profiler.span(profiler.label(&"x".repeat(length))));
    }
    assert_refused(
        profiler.finish(),
        ErrorKind::InvalidInput,
        &["1048576 bytes"],
    );
    let summary = Profile::open(recording.path()).unwrap().summary().unwrap();
    assert!(
        summary.get("(unknown label)").is_some() && summary.get(&"x".repeat(1 << 20)).is_some()
    );
}

fn the_environment_switches_it_on() {
    // SAFETY: this process has one thread.
    let set = |name: &str, value: &str| unsafe { env::set_var(name, value) };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("run-{:07}", std::process::id()));
    let event_recorded = || {
        record(&Profiler::from_env().unwrap(), 1);
        Profile::open(&path).unwrap().events()[0].name().to_owned()
    };
    set("PMCOUNT_PROFILE", "");
    set("PMCOUNT_EVENT", "");
    assert!(!Profiler::from_env().unwrap().is_enabled());

    set(
        "PMCOUNT_PROFILE",
        folder.path().join("run-%p").to_str().unwrap(),
    );
    assert!(
        ["instructions-minus-irqs:u", "instructions:u", "wall-time"].contains(&&*event_recorded())
    );
    set("PMCOUNT_EVENT", "faults");
    assert_eq!(event_recorded(), "page-faults:u");
    set("PMCOUNT_STEP_LIMIT", "lots");
    assert_refused(
        Profiler::from_env(),
        ErrorKind::InvalidInput,
        &["PMCOUNT_STEP_LIMIT", "lots"],
    );
}

fn a_file_has_one_writer_at_a_time() {
    let recording = Recording::start("wall-time");
    record(&recording.profiler, 5_000);
    assert_refused(
        Profiler::create(recording.path(), "wall-time"),
        ErrorKind::Busy,
        &["%p"],
    );
    assert_eq!(recording.spans().len(), 5_000);
    drop(Profiler::create(recording.path(), "wall-time").unwrap());
    assert_eq!(recording.spans(), []);
}
