//! What the machine cannot do is refused with its cause, and leaves nothing behind.

use std::fmt::Debug;

use nix::errno::Errno;
use pmcount::{Counter, Error, ErrorKind, Missing, ReadPath};
use simulator::{Disturbance, Machine, guest};
use support::{Test, trial};

use super::workload::spin;

const SIX_EVENTS: &str = "instructions,cycles,branches,branch-misses,cache-references,cache-misses";

#[track_caller]
pub fn assert_refused(
    opened: pmcount::Result<impl Debug>,
    kind: ErrorKind,
    words: &[&str],
) -> Error {
    let error = opened.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    let message = error.to_string();
    assert!(
        words.iter().all(|word| message.contains(word)),
        "{words:?} in: {message}"
    );
    error
}

/// Opens `events` as a group and as a group reader, and if it is one event as the other two handles.
pub fn assert_always_refused(events: &str, kind: ErrorKind, errno: Option<Errno>, words: &[&str]) {
    let builder = || Counter::builder(events);
    let mut attempts = vec![
        builder().group().map(drop),
        builder().group_reader().map(drop),
    ];
    if !events.contains(',') {
        attempts.extend([builder().open().map(drop), builder().reader().map(drop)]);
    }
    for opened in attempts {
        assert_eq!(
            assert_refused(opened, kind, words).errno(),
            errno.map(|it| it as i32)
        );
    }
    assert_eq!(guest::live_events(), 0);
}

fn an_optional_event_is_absent() {
    assert_always_refused(
        "cache-misses",
        ErrorKind::Unsupported,
        Some(Errno::ENOENT),
        &["cache-misses:u", "optional"],
    );
    let builder = Counter::builder("cache-misses,branches").optional("cache-misses");
    let mut group = builder.clone().group().unwrap();
    let readers = builder.group_reader().unwrap();
    for counts in [group.measure(spin::<50>).1, readers.measure(spin::<50>).1] {
        assert_eq!(
            (counts[0].estimate(), counts[0].missing()),
            (None, Some(Missing::Absent))
        );
        assert!(counts[1].value() >= Some(50), "{counts:?}");
    }
    assert_eq!(
        readers.paths().collect::<Vec<_>>(),
        [ReadPath::Absent, ReadPath::Rdpmc]
    );
    assert_eq!((group.absent().len(), readers.absent().len()), (1, 1));
}

fn a_stuck_counter_is_an_error() {
    for event in ["instructions", "instructions-minus-irqs:u"] {
        assert_always_refused(event, ErrorKind::NotCounting, None, &["does not move"]);
    }
    let mut group = Counter::builder("page-faults")
        .optional("instructions")
        .group()
        .unwrap();
    assert_eq!(
        group.measure(spin::<5>).1[1].missing(),
        Some(Missing::Absent)
    );
}

fn dropped_handles_free_their_events() {
    let handles = (
        Counter::builder("instructions-minus-irqs:u")
            .reader()
            .unwrap(),
        Counter::builder("instructions,branches")
            .group_reader()
            .unwrap(),
        Counter::builder("instructions,branches").group().unwrap(),
    );
    assert_eq!(guest::live_events(), 6);
    drop(handles);
    assert_eq!(guest::live_events(), 0);
}

fn errno_trials() -> impl Iterator<Item = Test> {
    let causes = [
        (Errno::ENOENT, ErrorKind::NoPmu, "no PMU"),
        (Errno::ENODEV, ErrorKind::NoPmu, "no PMU"),
        (Errno::EOPNOTSUPP, ErrorKind::NoPmu, "no PMU"),
        (Errno::EINVAL, ErrorKind::Unsupported, "does not offer"),
        (
            Errno::EACCES,
            ErrorKind::PermissionDenied,
            "perf_event_paranoid is 3",
        ),
        // The rig's own filter is what the library finds.
        (Errno::EPERM, ErrorKind::Seccomp, "seccomp"),
        (Errno::ENOSYS, ErrorKind::Seccomp, "seccomp"),
        (Errno::EMFILE, ErrorKind::DescriptorLimit, "ulimit -n"),
        (Errno::ENFILE, ErrorKind::DescriptorLimit, "open files"),
        (Errno::ESRCH, ErrorKind::NoSuchProcess, "no such process"),
        (Errno::EBUSY, ErrorKind::Busy, "held by something else"),
        (Errno::ENOMEM, ErrorKind::Io, "os error 12"),
        (Errno::E2BIG, ErrorKind::Io, "os error 7"),
    ];
    causes.into_iter().map(|(errno, kind, cause)| {
        let machine = Machine::intel_skylake()
            .open_errno(errno)
            .file("/proc/sys/kernel/perf_event_paranoid", "3");
        trial(format!("open_fails::{errno:?}"), machine, move || {
            for event in ["instructions:u", "instructions-minus-irqs:u"] {
                assert_always_refused(event, kind, Some(errno), &[event, cause]);
            }
        })
    })
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    let mut trials = vec![
        trial(
            "an_optional_event_is_absent",
            intel().without_event(0, 3),
            an_optional_event_is_absent,
        )
        .release_only(),
        trial(
            "a_stuck_counter_is_an_error",
            intel().stuck_instructions(true),
            a_stuck_counter_is_an_error,
        ),
        trial(
            "dropped_handles_free_their_events",
            amd(),
            dropped_handles_free_their_events,
        )
        .release_only(),
        trial("an_oversize_group", amd().general_registers(4), || {
            assert_always_refused(
                SIX_EVENTS,
                ErrorKind::TooManyEvents,
                Some(Errno::EINVAL),
                &["after 4", "multiplex"],
            );
        }),
        trial(
            "a_group_that_the_watchdog_starves",
            amd().watchdog(true),
            || {
                assert_always_refused(
                    SIX_EVENTS,
                    ErrorKind::TooManyEvents,
                    None,
                    &["6 registers", "nmi_watchdog"],
                );
            },
        ),
        trial("a_pmu_that_is_held", amd(), || {
            guest::disturb_now(&[Disturbance::LosePmu]);
            assert_always_refused(
                "instructions",
                ErrorKind::Busy,
                None,
                &["held by something else"],
            );
        }),
    ];
    trials.extend(errno_trials());
    for (errno, kind) in [
        (Errno::EPERM, ErrorKind::LockedMemoryLimit),
        (Errno::ENOMEM, ErrorKind::Io),
    ] {
        trials.push(trial(
            format!("mmap_fails::{errno:?}"),
            amd().mmap_errno(errno),
            move || {
                let error = assert_refused(
                    Counter::builder("instructions").reader(),
                    kind,
                    &["instructions:u"],
                );
                assert_eq!(
                    (error.errno(), guest::live_events()),
                    (Some(errno as i32), 0)
                );
            },
        ));
    }
    trials
}
