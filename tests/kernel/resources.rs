//! Handles give back what they take, and cross threads only where that is sound.

use std::io::Read;
use std::process::{Command, Stdio};
use std::thread;

use pmcount::{
    Builder, Count, Counter, Counts, Error, Event, Group, GroupReader, GroupReading, Reader,
    Reading, Target,
};
use support::handle::Kind;
use support::process;
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        descriptors_close_on_exec,
        dropped_and_refused_handles_leave_nothing_behind,
        threads_that_end_leave_nothing_behind,
        only_readers_are_tied_to_their_thread,
    ]
}

fn descriptors_close_on_exec() {
    let _handles = Kind::ALL.map(|kind| kind.open("page-faults"));
    let _members = Kind::OF_SEVERAL.map(|kind| kind.open("page-faults,task-clock"));
    assert!(process::open_events(std::process::id()) >= 8);

    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", "echo; read line"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut shell = shell.spawn().unwrap();
    shell.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(process::open_events(shell.id()), 0);
    shell.wait().unwrap();
}

fn open_and_drop_every_kind() {
    for kind in Kind::ALL {
        kind.open("page-faults").measure(|| ());
        // These open or fail depending on the machine and the user, some of them halfway.
        for events in [
            "instructions",
            "page-faults,task-clock,cycles",
            "page-faults,context-switches",
        ] {
            drop(kind.build(Counter::builder(events)));
        }
    }
}

/// A leak of one page a round would show. The first rounds let the allocator settle.
fn assert_no_leak(round: impl Fn()) {
    let descriptors = process::descriptors(std::process::id());
    (0..5).for_each(|_| round());
    let pages = process::mapped_pages();
    (0..100).for_each(|_| round());
    assert_eq!(process::descriptors(std::process::id()), descriptors);
    let grown = process::mapped_pages().saturating_sub(pages);
    assert!(grown < 50, "the address space grew by {grown} pages");
}

fn dropped_and_refused_handles_leave_nothing_behind() {
    assert_no_leak(|| {
        open_and_drop_every_kind();
        Counter::builder("page-faults")
            .target(Target::ThisProcess)
            .open()
            .unwrap();
    });
}

fn threads_that_end_leave_nothing_behind() {
    assert_no_leak(|| thread::spawn(open_and_drop_every_kind).join().unwrap());
}

/// Whether a type implements a trait: an inherent constant hides the trait's where it applies.
macro_rules! implements {
    ($type:ty: $bound:path) => {{
        struct Probe<T>(T);
        #[allow(dead_code)]
        trait Otherwise {
            const ANSWER: bool = false;
        }
        impl<T> Otherwise for Probe<T> {}
        #[allow(dead_code)]
        impl<T: $bound> Probe<T> {
            const ANSWER: bool = true;
        }
        Probe::<$type>::ANSWER
    }};
}

fn only_readers_are_tied_to_their_thread() {
    macro_rules! assert_send_and_sync {
        ($expected:literal: $($type:ty),*) => {$(
            let found = [implements!($type: Send), implements!($type: Sync)];
            assert_eq!(found, [$expected; 2], stringify!($type));
        )*};
    }
    assert_send_and_sync!(true: Builder, Counter, Group, Count, Counts, Event, Error);
    assert_send_and_sync!(false: Reader, GroupReader);
    assert_eq!(
        [implements!(Reading: Copy), implements!(GroupReading: Copy)],
        [true; 2]
    );
}
