//! Tracepoints and breakpoints, against work whose count is known.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pmcount::{Counter, ErrorKind, Event, Missing};
use support::handle::Kind;
use support::pages::FreshPages;
use support::{Test, assert_refused, process, tests, tracefs};

pub fn tests() -> Vec<Test> {
    tests![
        each_system_call_is_one_hit: Root + Tracefs,
        tracepoints_count_beside_other_events: Root + Tracefs,
        a_wrong_tracepoint_gets_the_nearest: Root + Tracefs,
        tracefs_is_never_mounted_and_its_absence_is_explained: Root + Tracefs,
        a_closed_tracefs_is_explained: Root + Tracefs,
        each_access_is_one_hit: Breakpoints,
        each_call_is_one_hit: Breakpoints + X86,
        what_the_cpu_cannot_watch_is_refused: Breakpoints + X86,
        only_a_command_has_usage,
    ]
}

const PARENT: &str = "syscalls:sys_enter_getppid";
static WATCHED: [AtomicU64; 5] = [const { AtomicU64::new(0) }; 5];

fn ask_for_parent(times: u64) {
    (0..times).for_each(|_| _ = std::os::unix::process::parent_id());
}

fn each_system_call_is_one_hit() {
    assert!(tracefs::mount());
    for kind in Kind::ALL {
        let mut handle = kind.open(PARENT);
        for calls in [37, 0] {
            assert_eq!(
                handle.values(|| ask_for_parent(calls)),
                [Some(calls)],
                "{kind:?}"
            );
        }
    }
    let event: Event = " Syscalls:SYS_enter_getppid ".parse().unwrap();
    assert_eq!(event.to_string(), format!("{PARENT}:u"));
    assert_eq!(event.to_string().parse::<Event>().unwrap(), event);
}

fn tracepoints_count_beside_other_events() {
    assert!(tracefs::mount());
    for kind in Kind::OF_SEVERAL {
        let mut handle = kind.open(&format!("page-faults,{PARENT},signal:signal_generate"));
        let mut pages = FreshPages::new(9);
        let values = handle.values(|| {
            pages.touch(9);
            ask_for_parent(4);
            // SAFETY: takes no pointer, and the signal is ignored by default.
            unsafe { libc::raise(libc::SIGURG) };
        });
        assert_eq!(values, [9, 4, 1].map(Some), "{kind:?}");
    }
}

fn a_wrong_tracepoint_gets_the_nearest() {
    assert!(tracefs::mount());
    for (name, kind, words) in [
        (
            "syscalls:sys_enter_wrte",
            ErrorKind::UnknownEvent,
            "`sys_enter_write`",
        ),
        (
            "syscals:sys_enter_write",
            ErrorKind::UnknownEvent,
            "`syscalls`",
        ),
        (
            "syscalls:sys_enter_*",
            ErrorKind::InvalidInput,
            "is a pattern",
        ),
        (
            "sched:sched_switch:u",
            ErrorKind::InvalidInput,
            "always be 0",
        ),
    ] {
        assert_refused(Counter::builder(name).open(), kind, &[words]);
    }
}

fn tracefs_is_never_mounted_and_its_absence_is_explained() {
    assert!(tracefs::hide());
    let refused = Counter::builder(PARENT).open();
    assert_refused(refused, ErrorKind::Unsupported, &["tracefs is not mounted"]);
    let group = Counter::builder("page-faults")
        .optional(PARENT)
        .group()
        .unwrap();
    assert_eq!(group.read().unwrap()[1].missing(), Some(Missing::Absent));
    assert!(
        !std::fs::read_to_string("/proc/self/mounts")
            .unwrap()
            .contains("tracefs")
    );
}

fn a_closed_tracefs_is_explained() {
    assert!(tracefs::mount());
    process::become_nobody().unwrap();
    let opened = Counter::builder(PARENT).open();
    match std::fs::read("/sys/kernel/tracing/events/syscalls/sys_enter_getppid/id") {
        Ok(_) => _ = opened.unwrap(),
        Err(_) => _ = assert_refused(opened, ErrorKind::PermissionDenied, &["may not be read"]),
    }
}

fn breakpoint(at: usize, access: &str) -> String {
    format!("mem:{:p}/8:{access}", &WATCHED[at])
}

fn each_access_is_one_hit() {
    for kind in Kind::ALL {
        for (access, hits) in [("w", 20), ("rw", 23)] {
            let values = kind.open(&breakpoint(0, access)).values(|| {
                (0..20).for_each(|value| black_box(&WATCHED[0]).store(value, Relaxed));
                (0..3).for_each(|_| _ = black_box(black_box(&WATCHED[0]).load(Relaxed)));
                WATCHED[1].store(1, Relaxed);
            });
            assert_eq!(values, [Some(hits)], "{kind:?}, {access}");
        }
    }
}

fn each_call_is_one_hit() {
    let function: fn(u64) = black_box(ask_for_parent);
    let mut handle = Kind::Counter.open(&format!("mem:{function:p}:x"));
    assert_eq!(
        handle.values(|| (0..6).for_each(|_| function(1))),
        [Some(6)]
    );
}

fn what_the_cpu_cannot_watch_is_refused() {
    for name in ["mem:0x1001/8:w", "mem:0x1000:r"] {
        let refused = Counter::builder(name).open();
        assert_refused(refused, ErrorKind::Unsupported, &["cannot watch that"]);
    }
    let open = |number| {
        let names = Vec::from_iter((0..number).map(|at| breakpoint(at, "w")));
        Counter::builder(names)
            .inherit(true)
            .enable_on_exec(true)
            .group()
    };
    drop(open(4).unwrap());
    assert_refused(open(5), ErrorKind::TooManyEvents, &["no debug register"]);
}

fn only_a_command_has_usage() {
    for kind in Kind::ALL {
        let refused = kind.build(Counter::builder("peak-memory")).map(drop);
        assert_refused(refused, ErrorKind::Unsupported, &["`pmcount stat`"]);
    }
}
