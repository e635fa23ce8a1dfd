//! Each target counts its own threads, once each, and no others.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use pmcount::{Count, Counter, ErrorKind, Group, Missing, Target};
use support::handle::Kind;
use support::pages::{FreshPages, take_faults};
use support::process::{self, Child};
use support::{Test, tests};
use support::{assert_within, value};

pub fn tests() -> Vec<Test> {
    tests![
        this_thread_leaves_out_every_other,
        threads_count_side_by_side,
        inherit_adds_later_threads_and_children,
        every_command_counts_from_its_exec,
        this_process_has_running_and_later_threads,
        this_process_has_children_only_with_inherit,
        threads_that_start_during_open_count_once,
        open_succeeds_while_threads_come_and_go,
        a_thread_that_exits_while_its_group_opens_is_no_such_process,
        a_group_can_be_read_while_threads_come_and_go,
        another_thread_is_counted_alone,
        another_process_is_counted_past_its_exit,
        a_counter_sent_away_stays_with_its_thread,
        a_cpu_counts_whatever_runs_on_it: WholeCpu,
    ]
}

/// One share of work, in page faults.
const SHARE: u64 = 2000;

/// Starting threads and processes takes faults too, but far fewer than a share.
#[track_caller]
fn assert_shares(count: Count, shares: u64) {
    assert_within(count, shares * SHARE..=shares * SHARE + SHARE / 2);
}

fn work() {
    take_faults(SHARE);
}

fn work_in_new_thread() {
    thread::spawn(work).join().unwrap();
}

/// A thread that is already running, and waits to be told to do its job.
struct Worker {
    id: u32,
    release: Sender<()>,
    thread: JoinHandle<()>,
}

impl Worker {
    fn start(job: fn()) -> Self {
        let ((release, released), (report, reported)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::spawn(move || {
            report.send(process::thread_id()).unwrap();
            released.recv().unwrap();
            job();
        });
        Self {
            id: reported.recv().unwrap(),
            release,
            thread,
        }
    }

    fn run(self) {
        self.release.send(()).unwrap();
        self.thread.join().unwrap();
    }
}

fn group_on(target: Target) -> Group {
    Counter::builder("page-faults,task-clock,minor-faults")
        .target(target)
        .group()
        .unwrap()
}

fn this_thread_leaves_out_every_other() {
    for kind in Kind::ALL {
        let running = Worker::start(work);
        let counts = kind.open("page-faults").measure(|| {
            work();
            running.run();
            work_in_new_thread();
        });
        assert_shares(counts[0], 1);
    }
}

fn threads_count_side_by_side() {
    let count = |kind: Kind, faults| {
        let mut handle = kind.open("page-faults");
        for _ in 0..20 {
            let mut pages = FreshPages::new(faults);
            // A new thread's stack is fresh too, so the first region may take a fault more.
            assert_within(
                handle.measure(|| pages.touch(faults))[0],
                faults..=faults + 4,
            );
        }
    };
    thread::scope(|scope| {
        for (kind, faults) in Kind::ALL.into_iter().zip([50, 100, 150, 200]) {
            scope.spawn(move || count(kind, faults));
        }
    });
}

fn inherit_adds_later_threads_and_children() {
    for kind in [Kind::Counter, Kind::Group] {
        let mut handle = kind
            .build(Counter::builder("page-faults").inherit(true))
            .unwrap();
        assert_shares(handle.measure(|| Child::fork(work).run())[0], 1);
        assert_shares(
            handle.measure(|| thread::spawn(work_in_new_thread).join().unwrap())[0],
            1,
        );
        let started_while_disabled = Worker::start(work);
        assert_shares(handle.measure(|| started_while_disabled.run())[0], 1);

        let earlier = Worker::start(work);
        let mut handle = kind
            .build(Counter::builder("page-faults").inherit(true))
            .unwrap();
        assert_shares(handle.measure(|| earlier.run())[0], 0);
    }
}

fn every_command_counts_from_its_exec() {
    // On one CPU the parent hands over straight to its child, which is when the kernel swaps events.
    process::pin_to(process::allowed_cpus()[0]);
    for target in [Target::ThisThread, Target::ThisProcess] {
        let builder = Counter::builder("task-clock").target(target).inherit(true);
        let counter = builder.enable_on_exec(true).open().unwrap();
        let mut before = 0;
        for command in 0..60 {
            assert!(Command::new("true").status().unwrap().success());
            let after = value(counter.read().unwrap());
            assert!(after > before, "{target} missed command {command}");
            before = after;
        }
    }
}

fn this_process_has_running_and_later_threads() {
    let pool = [work, work, work_in_new_thread].map(Worker::start);
    let mut group = group_on(Target::ThisProcess);
    work_in_new_thread();
    let (_, counts) = group.measure(|| {
        pool.into_iter().for_each(Worker::run);
        work();
        work_in_new_thread();
    });
    assert_shares(counts[0], 5);
    assert_eq!(value(counts[2]), value(counts[0]));
    assert!(value(counts[1]) > 0);
}

fn this_process_has_children_only_with_inherit() {
    for inherit in [false, true] {
        let builder = Counter::builder("page-faults")
            .target(Target::ThisProcess)
            .inherit(inherit);
        let (_, count) = builder.open().unwrap().measure(|| Child::fork(work).run());
        assert_shares(count, inherit.into());
    }
}

/// A thread that was missed, or both attached to and inherited, would be a whole share off.
fn threads_that_start_during_open_count_once() {
    const WORKERS: u64 = 8;
    for round in 0..12 {
        let start_slowly = move |_| {
            thread::sleep(Duration::from_micros(round * 30));
            Worker::start(work)
        };
        let starter = thread::spawn(move || (0..WORKERS).map(start_slowly).collect::<Vec<_>>());
        let mut group = group_on(Target::ThisProcess);
        let workers = starter.join().unwrap();
        let (_, counts) = group.measure(|| workers.into_iter().for_each(Worker::run));
        assert_shares(counts[0], WORKERS);
        assert_shares(counts[2], WORKERS);
    }
}

/// Runs `body` while another thread starts and joins threads without a pause.
fn with_churn(body: impl FnOnce()) {
    static DONE: AtomicBool = AtomicBool::new(false);
    let churn = thread::spawn(|| {
        while !DONE.load(Relaxed) {
            thread::spawn(|| ()).join().unwrap();
        }
    });
    body();
    DONE.store(true, Relaxed);
    churn.join().unwrap();
}

fn open_succeeds_while_threads_come_and_go() {
    with_churn(|| {
        // The kernel refuses a member only now and then.
        (0..300).for_each(|_| drop(group_on(Target::ThisProcess)));
        for _ in 0..5 {
            let worker = Worker::start(work);
            let (_, counts) = group_on(Target::ThisProcess).measure(|| worker.run());
            assert_shares(counts[0], 1);
        }
    });
    assert_eq!(process::open_events(std::process::id()), 0);
}

fn a_thread_that_exits_while_its_group_opens_is_no_such_process() {
    // Many members, so that the exit often falls between two of them.
    let events = ["page-faults"; 48].join(",");
    for _ in 0..200 {
        let worker = Worker::start(|| ());
        let builder = Counter::builder(events.as_str()).target(Target::Thread(worker.id));
        worker.release.send(()).unwrap();
        if let Err(error) = builder.group() {
            assert_eq!(error.kind(), ErrorKind::NoSuchProcess, "{error}");
        }
        worker.thread.join().unwrap();
    }
}

fn a_group_can_be_read_while_threads_come_and_go() {
    let mut group = group_on(Target::ThisProcess);
    let descriptors = process::open_events(std::process::id());
    group.enable().unwrap();
    with_churn(|| {
        let mut pages = FreshPages::new(5000);
        for touched in 1..=5000 {
            pages.touch(1);
            let counts = group.read().unwrap();
            assert!(value(counts[0]) >= touched, "{counts:?}");
            assert!(counts.time_running() <= counts.time_enabled());
        }
    });
    assert_eq!(process::open_events(std::process::id()), descriptors);
}

fn another_thread_is_counted_alone() {
    let (chosen, other) = (Worker::start(work), Worker::start(work));
    let (_, counts) = group_on(Target::Thread(chosen.id)).measure(|| {
        chosen.run();
        other.run();
        work();
    });
    assert_shares(counts[0], 1);
}

fn another_process_is_counted_past_its_exit() {
    for (target, shares) in [
        (Target::Process as fn(u32) -> Target, 2),
        (Target::Thread, 1),
    ] {
        let child = Child::fork(|| {
            work();
            work_in_new_thread();
        });
        let mut group = group_on(target(child.id()));
        let (_, counts) = group.measure(|| {
            work();
            child.run();
        });
        assert_shares(counts[0], shares);
        assert_eq!(group.read().unwrap(), counts);
    }
}

fn a_counter_sent_away_stays_with_its_thread() {
    let mut counter = Counter::builder("page-faults").open().unwrap();
    counter.enable().unwrap();
    work();
    let elsewhere = thread::spawn(move || {
        assert_eq!(
            counter.measure(work).1.missing(),
            Some(Missing::OtherThread)
        );
        assert_shares(counter.read().unwrap(), 1);
    });
    elsewhere.join().unwrap();
}

fn a_cpu_counts_whatever_runs_on_it() {
    let cpu = *process::allowed_cpus().last().unwrap();
    let child = Child::fork(|| {
        process::pin_to(cpu);
        work();
    });
    let (_, counts) = group_on(Target::Cpu(cpu as u32)).measure(|| child.run());
    // Other programs add their own faults.
    assert_within(counts[0], SHARE..=u64::MAX);
    assert!(value(counts[1]) > 0);
}
