//! A refusal names the event, the cause and the remedy; an optional event is absent instead.

use std::fs::{self, File};
use std::iter;

use pmcount::{Counter, ErrorKind, Fence, GroupReader, Missing, ReadPath, Target};
use support::assert_refused;
use support::handle::Kind;
use support::pages::FreshPages;
use support::process::{self, Child};
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        bad_names_surface_at_the_last_call,
        too_many_events,
        conflicting_options,
        no_pmu: NoPmu,
        no_pmu_whatever_the_target_or_place_in_the_list: NoPmu,
        a_denial_does_not_hide_a_missing_pmu: NoPmu + NoKernelMode,
        kernel_mode_is_forbidden: NoKernelMode,
        whole_cpus_are_forbidden: NoWholeCpu,
        another_users_process_is_forbidden: ForeignProcess,
        seccomp: SeccompFilters,
        a_sandbox_without_perf_events: SeccompFilters,
        a_failing_ioctl_gives_no_value: SeccompFilters,
        descriptor_limit,
        no_such_process,
        no_such_cpu: WholeCpu,
        optional_hardware_events_are_absent: NoPmu,
        optional_forbidden_events_are_absent: NoKernelMode,
        optional_events_count_where_they_exist,
    ]
}

const METERS: [Kind; 2] = [Kind::Counter, Kind::Group];

fn faults() -> pmcount::Builder {
    Counter::builder("page-faults")
}

fn bad_names_surface_at_the_last_call() {
    for kind in Kind::ALL {
        let refused =
            |builder, error, words: &[&str]| assert_refused(kind.build(builder), error, words);
        let error = refused(
            Counter::builder("page-falts"),
            ErrorKind::UnknownEvent,
            &["page-falts", "`page-faults`"],
        );
        assert_eq!(error.errno(), None);
        refused(
            faults().optional("cylces"),
            ErrorKind::UnknownEvent,
            &["`cycles`"],
        );
        refused(Counter::builder(""), ErrorKind::InvalidInput, &["no event"]);
        refused(
            Counter::builder("context-switches:u"),
            ErrorKind::InvalidInput,
            &["always be 0"],
        );
    }
}

fn too_many_events() {
    let builder = |events| Counter::builder(vec!["page-faults"; events]);
    let limit = GroupReader::MAX_EVENTS;
    assert_refused(
        builder(limit + 1).group_reader(),
        ErrorKind::TooManyEvents,
        &[&limit.to_string(), "group()"],
    );
    assert_refused(builder(1025).group(), ErrorKind::TooManyEvents, &["1024"]);
    assert_refused(
        builder(1024).optional("task-clock").group(),
        ErrorKind::TooManyEvents,
        &["1024"],
    );
}

fn conflicting_options() {
    let conflict = |kind: Kind, builder, word| {
        assert_refused(
            kind.build(builder),
            ErrorKind::Conflict,
            &["`page-faults:u`", word],
        );
    };
    for kind in [Kind::Counter, Kind::Reader] {
        conflict(
            kind,
            Counter::builder("page-faults,task-clock"),
            "one event",
        );
    }
    for kind in Kind::READERS {
        for target in [
            Target::ThisProcess,
            Target::Process(std::process::id()),
            Target::Cpu(0),
        ] {
            conflict(kind, faults().target(target), "only this thread");
        }
        conflict(kind, faults().inherit(true), "inherit");
        conflict(kind, faults().multiplex(true), "multiplex");
        let result = kind.build(faults().require_rdpmc(true));
        assert_refused(
            result,
            ErrorKind::Unsupported,
            &["`page-faults:u`", "require_rdpmc", "software"],
        );
    }
    for kind in METERS {
        conflict(kind, faults().fence(Fence::Lfence), "fence");
        conflict(kind, faults().require_rdpmc(true), "require_rdpmc");
        conflict(
            kind,
            faults().target(Target::Cpu(0)).inherit(true),
            "inherit",
        );
    }
}

fn no_pmu() {
    let events = [
        "instructions:u",
        "cycles:u",
        "LLC-load-misses:u",
        "r01cb:u",
        "instructions-minus-irqs:u",
        "instructions-minus-r0420:u",
    ];
    for kind in Kind::ALL {
        for event in events {
            let words = [&format!("`{event}`"), "no PMU", "task-clock"];
            let error = assert_refused(
                kind.build(Counter::builder(event)),
                ErrorKind::NoPmu,
                &words,
            );
            assert_eq!(error.errno(), Some(libc::ENOENT));
        }
    }
}

fn no_pmu_whatever_the_target_or_place_in_the_list() {
    let builder = || Counter::builder("page-faults,branches,task-clock");
    for result in [
        builder().group().map(drop),
        builder().group_reader().map(drop),
        builder().multiplex(true).group().map(drop),
        builder().inherit(true).group().map(drop),
        builder().target(Target::ThisProcess).group().map(drop),
    ] {
        assert_refused(result, ErrorKind::NoPmu, &["`branches:u`"]);
    }
}

fn a_denial_does_not_hide_a_missing_pmu() {
    for kind in Kind::ALL {
        let result = kind.build(Counter::builder("cycles:k"));
        assert_refused(
            result,
            ErrorKind::PermissionDenied,
            &["`cycles:k`", "paranoid", "no PMU"],
        );
    }
}

fn paranoid_level() -> String {
    let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    format!("kernel.perf_event_paranoid is {}", level.trim())
}

fn kernel_mode_is_forbidden() {
    for kind in Kind::ALL {
        for event in ["page-faults:k", "context-switches"] {
            let words = [event, &paranoid_level(), "perf_event_paranoid=1"];
            let error = assert_refused(
                kind.build(Counter::builder(event)),
                ErrorKind::PermissionDenied,
                &words,
            );
            assert_eq!(error.errno(), Some(libc::EACCES));
            // `:u` would only turn this error into another.
            assert!(
                event != "context-switches" || !error.to_string().contains(":u"),
                "{error}"
            );
        }
    }
}

fn whole_cpus_are_forbidden() {
    let result = faults()
        .target(Target::Cpu(process::allowed_cpus()[0] as u32))
        .open();
    assert_refused(
        result,
        ErrorKind::PermissionDenied,
        &[&paranoid_level(), "perf_event_paranoid=0"],
    );
}

fn another_users_process_is_forbidden() {
    for builder in [faults(), faults().optional("page-faults")] {
        let result = builder.target(Target::Process(1)).open();
        assert_refused(result, ErrorKind::PermissionDenied, &["process 1", "owner"]);
    }
}

fn seccomp() {
    for errno in [libc::EPERM, libc::ENOSYS] {
        process::deny_syscall(libc::SYS_perf_event_open, errno);
        for kind in Kind::ALL {
            for event in [
                "page-faults:u",
                "instructions:u",
                "instructions-minus-irqs:u",
            ] {
                let words = [event, "seccomp", "CAP_PERFMON"];
                let error = assert_refused(
                    kind.build(Counter::builder(event)),
                    ErrorKind::Seccomp,
                    &words,
                );
                assert_eq!(error.errno(), Some(errno));
            }
            assert!(kind.open("wall-time").values(|| ())[0].is_some());
        }
    }
}

/// gVisor answers every request this way.
fn a_sandbox_without_perf_events() {
    process::deny_syscall(libc::SYS_perf_event_open, libc::ENODEV);
    for kind in Kind::ALL {
        for event in ["page-faults", "instructions"] {
            assert_refused(
                kind.build(Counter::builder(event)),
                ErrorKind::Unsupported,
                &[event, "no perf events"],
            );
        }
    }
}

fn a_failing_ioctl_gives_no_value() {
    let mut counter = faults().open().unwrap();
    process::deny_syscall(libc::SYS_ioctl, libc::EIO);
    let error = assert_refused(counter.enable(), ErrorKind::Io, &["`page-faults:u`"]);
    assert_eq!(error.errno(), Some(libc::EIO));
    for _ in 0..2 {
        let (answer, count) = counter.measure(|| 42);
        assert_eq!((answer, count.value()), (42, None));
    }
}

fn descriptor_limit() {
    process::limit_descriptors(32);
    let mut files: Vec<File> = iter::from_fn(|| File::open("/dev/null").ok()).collect();
    let refused = |kind: Kind, builder| {
        let error = assert_refused(
            kind.build(builder),
            ErrorKind::DescriptorLimit,
            &["32", "ulimit -n"],
        );
        assert_eq!(error.errno(), Some(libc::EMFILE));
    };
    for kind in Kind::ALL {
        refused(kind, faults());
        refused(kind, faults().optional("page-faults"));
    }
    refused(Kind::Counter, faults().target(Target::ThisProcess));

    files.truncate(files.len() - 3);
    for kind in Kind::OF_SEVERAL {
        refused(kind, Counter::builder(["page-faults"; 4]));
        assert_eq!(process::open_events(std::process::id()), 0);
    }
}

fn no_such_process() {
    let child = Child::fork(|| ());
    let exited = child.id();
    child.run();
    // To the kernel, 0 is this thread and -1 is everything on a CPU.
    for id in [exited, 0, i32::MAX as u32, u32::MAX] {
        for target in [Target::Process(id), Target::Thread(id)] {
            for kind in METERS {
                let result = kind.build(faults().target(target));
                let error = assert_refused(result, ErrorKind::NoSuchProcess, &[&id.to_string()]);
                assert_eq!(error.errno(), Some(libc::ESRCH));
            }
        }
    }
}

fn no_such_cpu() {
    for cpu in [100_000, i32::MAX as u32, u32::MAX] {
        for builder in [faults(), faults().optional("page-faults")] {
            let result = builder.target(Target::Cpu(cpu)).open();
            assert_refused(result, ErrorKind::NoSuchCpu, &[&format!("CPU {cpu}")]);
        }
    }
}

fn assert_absent(event: &str, why: ErrorKind) {
    for kind in Kind::ALL {
        let mut handle = kind.build(Counter::builder(event).optional(event)).unwrap();
        let count = handle.measure(|| ())[0];
        assert_eq!(
            (count.estimate(), count.missing()),
            (None, Some(Missing::Absent)),
            "{kind:?}"
        );
        assert_eq!(count.coverage(), 0.0);
    }
    // The absent event would have led the group.
    let builder = || Counter::builder([event, "page-faults"]).optional(event);
    for kind in Kind::OF_SEVERAL {
        let mut pages = FreshPages::new(10);
        assert_eq!(
            kind.build(builder()).unwrap().values(|| pages.touch(10)),
            [None, Some(10)]
        );
    }
    let (group, readers) = (
        builder().group().unwrap(),
        builder().group_reader().unwrap(),
    );
    for absent in [group.absent(), readers.absent()] {
        assert!(
            matches!(absent, [error] if error.kind() == why),
            "{absent:?}"
        );
    }
    assert_eq!(group.read().unwrap()[0].missing(), Some(Missing::Absent));
    assert_eq!(readers.paths().next(), Some(ReadPath::Absent));
}

fn optional_hardware_events_are_absent() {
    for event in [
        "instructions",
        "L1-dcache-loads",
        "instructions-minus-irqs:u",
    ] {
        assert_absent(event, ErrorKind::NoPmu);
    }
}

fn optional_forbidden_events_are_absent() {
    assert_absent("context-switches", ErrorKind::PermissionDenied);
}

fn optional_events_count_where_they_exist() {
    for kind in Kind::OF_SEVERAL {
        let mut handle = kind.build(faults().optional("minor-faults")).unwrap();
        let mut pages = FreshPages::new(10);
        assert_eq!(handle.values(|| pages.touch(10)), [Some(10); 2], "{kind:?}");
    }
}
