//! Threads and processes around a region.

use std::process::Command;
use std::sync::Barrier;
use std::thread;

use nix::sys::signal::{SigSet, Signal};
use pmcount::Missing;
use support::Test;
use support::assembly::{nops, spin};
use support::{assert_within, value};

use crate::engine::{Engine, assert_healthy, on_both_engines};
use crate::handlers::swap_handler;

pub fn tests() -> Vec<Test> {
    on_both_engines![
        a_new_thread_runs_freely_and_is_not_counted,
        a_new_process_runs_freely_and_is_not_counted,
        a_forked_child_leaves_the_region_with_no_value,
        a_forked_child_keeps_its_mask_and_its_own_readers,
        threads_measure_at_once,
        one_region_cannot_take_sigtrap_from_another,
    ]
}

/// Far more than any of these regions may count, and than the step limit.
fn long_work() {
    spin(100_000_000);
}

fn a_new_thread_runs_freely_and_is_not_counted(engine: Engine) {
    let reader = engine.reader();
    let (inner, count) = reader.measure(|| {
        let child = thread::spawn(move || {
            long_work();
            value(engine.reader().measure(nops::<4>).1)
        });
        child.join().unwrap()
    });
    assert_eq!(inner, 4);
    assert_within(count, 500..=50_000);
    assert_healthy(&reader);
}

fn a_new_process_runs_freely_and_is_not_counted(engine: Engine) {
    let reader = engine.reader();
    let script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; exit 7";
    let run = |by_fork: bool| {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).current_dir("/");
        if by_fork {
            // SAFETY: the hook does nothing. Having one rules out `posix_spawn`.
            unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, || Ok(())) };
        }
        command.output().unwrap()
    };
    for by_fork in [false, true] {
        let (output, count) = reader.measure(|| run(by_fork));
        assert_eq!((output.status.code(), &output), (Some(7), &run(by_fork)));
        assert_within(count, 500..=200_000);
    }
    assert!(
        reader
            .measure(|| Command::new("/no/such/program").status())
            .0
            .is_err()
    );
    assert_healthy(&reader);
}

fn a_forked_child_leaves_the_region_with_no_value(engine: Engine) {
    let reader = engine.reader();
    let (child, count) = reader.measure(|| {
        // SAFETY: this process has one thread.
        let child = unsafe { libc::fork() };
        if child == 0 {
            long_work();
        }
        child
    });
    let mut status = -1;
    // SAFETY: the child exits here, and `status` is writable.
    unsafe {
        if child == 0 {
            let is_free = swap_handler(libc::SIGTRAP, None) == libc::SIG_DFL;
            let own = engine.reader().measure(nops::<3>).1.value();
            libc::_exit(
                ((count.missing(), own, is_free) != (Some(Missing::Forked), Some(3), true)).into(),
            );
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
    assert_within(count, 10..=5_000);
}

fn threads_measure_at_once(engine: Engine) {
    let start = Barrier::new(4);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let reader = engine.reader();
                start.wait();
                (0..30).for_each(|_| assert_eq!(value(reader.measure(nops::<100>).1), 100));
            });
        }
    });
    assert_eq!(swap_handler(libc::SIGTRAP, None), libc::SIG_DFL);
}

fn one_region_cannot_take_sigtrap_from_another(engine: Engine) {
    let (both_inside, taken) = (Barrier::new(2), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            let ((), count) = engine.reader().measure(|| {
                both_inside.wait();
                swap_handler(libc::SIGTRAP, Some(libc::SIG_IGN));
            });
            assert_eq!(count.missing(), engine.once_sigtrap_is_taken());
            taken.wait();
        });
        let reader = engine.reader();
        let (inner, count) = reader.measure(|| {
            both_inside.wait();
            taken.wait();
            reader.measure(nops::<8>).1
        });
        assert!(value(inner) == 8 && value(count) > 8);
    });
    assert_eq!(swap_handler(libc::SIGTRAP, None), libc::SIG_IGN);
}

fn a_forked_child_keeps_its_mask_and_its_own_readers(engine: Engine) {
    static MEETING: Barrier = Barrier::new(2);
    let ((child, worker), _) = engine.reader().measure(|| {
        SigSet::all().thread_block().unwrap();
        // SAFETY: this process has one thread.
        let child = unsafe { libc::fork() };
        SigSet::all().thread_unblock().unwrap();
        let meet_twice = || [MEETING.wait(), MEETING.wait()];
        let worker =
            (child == 0).then(|| thread::spawn(move || engine.reader().measure(meet_twice).1));
        worker.iter().for_each(|_| _ = MEETING.wait());
        (child, worker)
    });
    let mut status = -1;
    if let Some(worker) = worker {
        MEETING.wait();
        let is_blocked = SigSet::thread_get_mask().unwrap().contains(Signal::SIGTRAP);
        // SAFETY: takes no pointer.
        unsafe { libc::_exit((is_blocked || worker.join().unwrap().value().is_none()).into()) };
    }
    // SAFETY: `status` is writable.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
}
