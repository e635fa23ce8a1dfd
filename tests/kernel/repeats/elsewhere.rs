//! Work that a region has done by other threads, or by child processes.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use pmcount::Counter;
use pmcount::ErrorKind::{NoValue, OverBudget};
use pmcount::bench::{Repeat, assert_budget, check_budget};
use support::assembly::{spin, spin_instructions};
use support::assert_refused;
use support::pages::take_faults;
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_thread_that_the_region_starts_is_in_its_budget: Translator,
        a_pool_that_starts_in_the_warm_up_is_counted_in_every_run: Translator,
        a_pool_that_was_running_already_meets_no_budget: Translator,
        nor_does_one_that_takes_the_callers_cpu: Translator,
        a_child_process_meets_no_budget: Translator,
        an_idle_thread_is_no_reason_to_refuse: Translator,
        a_busy_thread_is_held_only_against_the_main_thread: Translator,
        the_kernel_counts_pools_and_children,
        a_thread_that_cannot_be_stepped_meets_no_budget: X86,
    ]
}

const INSTRUCTIONS: &str = "instructions-translated:u";
const TURNS: u64 = 1_000_000;

/// Starts a thread, and returns a function that has it do `work` and waits for that.
fn pool(work: fn()) -> impl FnMut() + Send {
    let ((orders, inbox), (outbox, replies)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        for () in inbox {
            work();
            outbox.send(()).unwrap();
        }
    });
    move || {
        orders.send(()).unwrap();
        replies.recv().unwrap()
    }
}

/// As `cargo test` runs a test.
fn off_the_main_thread(test: impl FnOnce() + Send) {
    thread::scope(|scope| scope.spawn(test).join().unwrap());
}

fn a_thread_that_the_region_starts_is_in_its_budget() {
    let region = || thread::spawn(|| spin(10 * TURNS)).join();
    assert_refused(check_budget(INSTRUCTIONS, 20_000, region), OverBudget, &[]);
    assert_budget(INSTRUCTIONS, spin_instructions(11 * TURNS), region);
}

fn a_pool_that_starts_in_the_warm_up_is_counted_in_every_run() {
    let mut lazy = None;
    let region = || lazy.get_or_insert_with(|| pool(|| spin(TURNS)))();
    let summary = Repeat::new(INSTRUCTIONS).runs(8).run(region).unwrap();
    let least = summary.events()[0].min().unwrap().as_u64().unwrap();
    assert!(least > spin_instructions(TURNS), "{summary}");
    assert_eq!(summary.uncounted(), None);
}

fn a_pool_that_was_running_already_meets_no_budget() {
    let check = || {
        let outcome = check_budget(INSTRUCTIONS, u64::MAX, pool(|| spin(TURNS)));
        assert_refused(outcome, NoValue, &["running already", "set-up"]);
    };
    check();
    off_the_main_thread(check);
}

fn nor_does_one_that_takes_the_callers_cpu() {
    static IS_ORDERED: AtomicBool = AtomicBool::new(false);
    let _on_one_cpu = pmcount::host::Steady::new().apply();
    let worker = thread::spawn(|| {
        loop {
            thread::park();
            spin(TURNS);
            IS_ORDERED.store(false, Relaxed);
        }
    });
    let region = || {
        IS_ORDERED.store(true, Relaxed);
        worker.thread().unpark();
        while IS_ORDERED.load(Relaxed) {
            thread::yield_now();
        }
    };
    off_the_main_thread(|| {
        let outcome = check_budget(INSTRUCTIONS, u64::MAX, region);
        assert_refused(outcome, NoValue, &["running already"]);
    });
}

fn a_child_process_meets_no_budget() {
    let waited = check_budget(INSTRUCTIONS, u64::MAX, || Command::new("true").status());
    assert_refused(waited, NoValue, &["child process", "pmcount stat"]);
    let mut children = Vec::new();
    let left = check_budget(INSTRUCTIONS, u64::MAX, || {
        children.push(Command::new("true").spawn().unwrap())
    });
    assert_refused(left, NoValue, &["child process"]);
    assert!(children.iter_mut().all(|it| it.wait().unwrap().success()));
}

fn an_idle_thread_is_no_reason_to_refuse() {
    let _asleep = pool(|| ());
    thread::spawn(|| {
        loop {
            thread::sleep(Duration::from_millis(2))
        }
    });
    for turns in [10, TURNS] {
        assert_budget(INSTRUCTIONS, spin_instructions(turns) + 100, || spin(turns));
    }
}

fn a_busy_thread_is_held_only_against_the_main_thread() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let busy = thread::spawn(|| {
        while !STOP.load(Relaxed) {
            std::hint::spin_loop()
        }
    });
    let nap = || thread::sleep(Duration::from_millis(20));
    let uncounted = |builder| {
        let summary = Repeat::with_builder(builder).runs(8).run(nap).unwrap();
        summary.uncounted().map(str::to_owned)
    };
    let builder = || Counter::builder(INSTRUCTIONS);
    assert!(uncounted(builder()).unwrap().contains("inherit(false)"));
    assert_eq!(uncounted(builder().inherit(false)), None);
    off_the_main_thread(|| assert_eq!(uncounted(builder()), None));
    STOP.store(true, Relaxed);
    busy.join().unwrap();
}

fn the_kernel_counts_pools_and_children() {
    let pooled = check_budget("page-faults", 199, pool(|| take_faults(200)));
    assert_refused(pooled, OverBudget, &["is 200"]);
    let child = check_budget("page-faults", 20, || Command::new("true").status());
    assert_refused(child, OverBudget, &[]);
    off_the_main_thread(|| {
        let region = || thread::spawn(|| take_faults(200)).join();
        assert_refused(check_budget("page-faults", 199, region), OverBudget, &[]);
    });
}

fn a_thread_that_cannot_be_stepped_meets_no_budget() {
    let region = || thread::spawn(|| spin(100 * TURNS)).join();
    let summary = Repeat::new("instructions-stepped:u")
        .warm_up(0)
        .runs(2)
        .run(region);
    assert!(summary.unwrap().uncounted().unwrap().contains(INSTRUCTIONS));
}
