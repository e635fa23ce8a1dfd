//! gVisor and QEMU's user mode, which have no perf events and wipe no page on fork.

use std::process::Command;

use pmcount::{Counter, ErrorKind, Missing, Reader};
use support::assembly::nops;
use support::process::{self, Child};
use support::recording::Recording;
use support::{Test, tests};
use support::{assert_refused, value};

use crate::engine::{Engine, on_both_engines};

pub fn tests() -> Vec<Test> {
    let mut tests = on_both_engines![
        engines_count_under_gvisor_but_not_for_a_child: SeccompFilters,
        a_profiler_records_under_gvisor_but_not_for_a_child: SeccompFilters,
    ];
    tests.extend(tests![
        the_clock_runs_under_gvisor_but_not_for_a_child: SeccompFilters,
        a_child_cannot_stop_a_counter_where_no_page_is_wiped: SeccompFilters + PerfEvents,
        qemu_gives_a_count_or_a_refusal: QemuUser,
    ]);
    tests
}

fn pose_as_gvisor() {
    process::deny_syscall(libc::SYS_perf_event_open, libc::ENODEV);
    process::deny_syscall(libc::SYS_madvise, libc::EINVAL);
}

/// Runs `check` in a child of libc's `fork`, and in one of the bare system call, which runs no
/// fork handler.
fn in_each_kind_of_child(mut check: impl FnMut()) {
    Child::fork(&mut check).run();
    let mut status = -1;
    // SAFETY: this process has one thread, the child exits here, and `status` is writable.
    unsafe {
        let child = libc::syscall(libc::SYS_fork) as libc::pid_t;
        if child == 0 {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
            libc::_exit(outcome.is_err().into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
}

/// A difference, so that it holds in a debug build too.
fn assert_exact(reader: &Reader) {
    let short = value(reader.measure(nops::<3>).1);
    assert_eq!(value(reader.measure(nops::<10>).1), short + 7);
}

fn engines_count_under_gvisor_but_not_for_a_child(engine: Engine) {
    pose_as_gvisor();
    let reader = engine.reader();
    in_each_kind_of_child(|| {
        assert_exact(&engine.reader());
        assert_eq!(reader.measure(nops::<7>).1.missing(), Some(Missing::Forked));
    });
    assert_exact(&reader);
}

fn a_profiler_records_under_gvisor_but_not_for_a_child(engine: Engine) {
    pose_as_gvisor();
    for event in [engine.event(), "wall-time"] {
        let recording = Recording::start(event);
        let profiler = &recording.profiler;
        let label = profiler.label("span");
        drop(profiler.span(label));
        in_each_kind_of_child(|| {
            drop(profiler.span(label));
            assert_refused(profiler.finish(), ErrorKind::Forked, &["run.pmprof"]);
        });
        drop(profiler.span(label));
        let spans = recording.spans();
        assert!(
            spans.len() == 2 && spans.iter().all(|span| span.own[0].is_some()),
            "{event}: {spans:?}"
        );
    }
}

fn the_clock_runs_under_gvisor_but_not_for_a_child() {
    pose_as_gvisor();
    a_child_gets_no_time_from_its_parents_clock();
    let refused = Counter::builder("task-clock").open();
    assert_refused(refused, ErrorKind::Unsupported, &["gVisor"]);
}

fn a_child_gets_no_time_from_its_parents_clock() {
    let builder = Counter::builder("wall-time");
    let (reader, mut counter) = (builder.clone().reader().unwrap(), builder.open().unwrap());
    let mut times = || [reader.measure(nops::<9>).1, counter.measure(nops::<9>).1];
    in_each_kind_of_child(|| {
        assert_eq!(times().map(|it| it.missing()), [Some(Missing::Forked); 2]);
    });
    assert_eq!(times().map(|it| it.missing()), [None; 2]);
}

fn a_child_cannot_stop_a_counter_where_no_page_is_wiped() {
    process::deny_syscall(libc::SYS_madvise, libc::EINVAL);
    let mut counter = Counter::builder("task-clock").open().unwrap();
    counter.enable().unwrap();
    in_each_kind_of_child(|| _ = assert_refused(counter.disable(), ErrorKind::Forked, &["fork"]));
    let earlier = value(counter.read().unwrap());
    assert!(value(counter.read().unwrap()) > earlier);
}

fn stepping_counts_or_is_refused() {
    match Counter::builder(Engine::Stepped.event()).reader() {
        Ok(reader) => assert_exact(&reader),
        refused => _ = assert_refused(refused, ErrorKind::Unsupported, &["emulators"]),
    }
}

fn qemu_gives_a_count_or_a_refusal() {
    // The suite starts each test as a new program, which would leave the emulator.
    let output = Command::new("qemu-x86_64")
        .arg(format!("/proc/{}/exe", std::process::id()))
        .env(EMULATED, "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

const EMULATED: &str = "PMCOUNT_TEST_EMULATED";

/// What the suite's program does when it is started under QEMU.
pub fn run_if_asked() -> Option<std::process::ExitCode> {
    std::env::var_os(EMULATED)?;
    stepping_counts_or_is_refused();
    a_child_gets_no_time_from_its_parents_clock();
    if cfg!(has_translator) {
        assert_exact(&Engine::Translated.reader());
    }
    Some(std::process::ExitCode::SUCCESS)
}
