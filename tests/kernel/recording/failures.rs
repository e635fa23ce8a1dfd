//! Bad input, full disks and the environment.

use std::{env, fs, panic, thread};

use pmcount::profile::{Profile, Warning};
use pmcount::{Counter, ErrorKind, Profiler};
use support::recording::Recording;
use support::{Test, tests};
use support::{assert_refused, process};

pub fn tests() -> Vec<Test> {
    tests![
        bad_events_leave_an_old_file_alone,
        a_file_has_one_writer_at_a_time,
        a_full_disk_comes_back_from_finish,
        the_file_size_limit_does_not_end_the_program,
        a_thread_without_counters_records_lost_spans,
        an_optional_event_has_no_value_on_a_thread_that_lacks_it: SeccompFilters,
        a_profile_that_a_panic_ends_is_cut_short,
        a_panic_that_the_profiler_outlives_leaves_it_whole,
        an_overlong_label_is_reported,
        the_environment_switches_it_on,
    ]
}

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

fn an_optional_event_has_no_value_on_a_thread_that_lacks_it() {
    let start = |events| Recording::with_builder(Counter::builder(events).optional("minor-faults"));
    let (beside, alone) = (start("wall-time"), start("minor-faults"));
    record(&beside.profiler, 1);
    // As after the process has dropped a privilege.
    process::deny_syscall(libc::SYS_perf_event_open, libc::EACCES);
    thread::scope(|scope| {
        scope.spawn(|| [&beside, &alone].map(|recording| record(&recording.profiler, 1)));
    });
    let mut has_values: Vec<_> = (beside.spans().iter())
        .map(|span| (span.thread, span.own[0].is_some(), span.own[1].is_some()))
        .collect();
    has_values.sort();
    assert_eq!(has_values, [(0, true, true), (1, true, false)]);
    assert_eq!(alone.spans()[0].own, [None]);
    for recording in [beside, alone] {
        let mut profile = recording.finish();
        let event = profile.events().len() - 1;
        while let Some(record) = profile.next_record().unwrap() {
            let is_early = event == 1 && record.thread() == 0;
            assert_eq!(record.raw_reading(event).is_some(), is_early);
        }
        let warnings = profile.warnings();
        assert!(
            matches!(warnings, [warning] if warning.to_string().contains("minor-faults")),
            "{warnings:?}"
        );
    }
}

fn a_profile_that_a_panic_ends_is_cut_short() {
    struct Finisher(Profiler);
    impl Drop for Finisher {
        fn drop(&mut self) {
            self.0.finish().unwrap();
        }
    }
    for calls_finish in [false, true] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let outcome = panic::catch_unwind(|| {
            let profiler = Profiler::create(file.path(), "wall-time").unwrap();
            let _finisher = calls_finish.then(|| Finisher(profiler.clone()));
            record(&profiler, 3);
            panic::resume_unwind(Box::new(()))
        });
        assert!(outcome.is_err());
        let mut profile = Profile::open(file.path()).unwrap();
        assert_eq!(profile.summary().unwrap().get("span").unwrap().calls(), 3);
        assert_eq!(profile.warnings(), [Warning::CutShort]);
    }
}

/// Query systems cancel work by unwinding.
fn a_panic_that_the_profiler_outlives_leaves_it_whole() {
    let recording = Recording::start("wall-time");
    let clone = recording.profiler.clone();
    let outcome = panic::catch_unwind(move || {
        let _span = clone.span(clone.label("cancelled"));
        panic::resume_unwind(Box::new(()))
    });
    assert!(outcome.is_err());
    let mut profile = recording.finish();
    assert_eq!(profile.summary().unwrap().labels().len(), 1);
    assert_eq!(profile.warnings(), []);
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
