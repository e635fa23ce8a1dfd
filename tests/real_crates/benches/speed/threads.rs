//! What a thread that a region starts costs, in CPU time and in memory.

use std::sync::Barrier;
use std::{fs, thread};

use pmcount::Counter;

use crate::clock::seconds_on;
use crate::{INSTRUCTIONS, verdict};

fn resident_kib() -> f64 {
    let pages = fs::read_to_string("/proc/self/statm").unwrap();
    4.0 * pages.split(' ').nth(1).unwrap().parse::<f64>().unwrap()
}

/// Returns the growth in memory while they are all alive.
fn run_at_once(threads: usize) -> f64 {
    let (before, all_started) = (resident_kib(), Barrier::new(threads + 1));
    let wait = || (all_started.wait(), all_started.wait());
    thread::scope(|scope| {
        for _ in 0..threads {
            let small = thread::Builder::new().stack_size(64 << 10);
            small.spawn_scoped(scope, wait).unwrap();
        }
        all_started.wait();
        let growth = resident_kib() - before;
        all_started.wait();
        growth
    })
}

pub fn report() {
    println!(
        "\nLive threads  rounds  native µs each  translated/native (at most 10)  more KiB each (at most 256)"
    );
    let reader = Counter::builder(INSTRUCTIONS)
        .inherit(true)
        .reader()
        .unwrap();
    for (threads, rounds) in [(1, 1000), (1000, 1), (10_000, 1)] {
        let mut growth = Vec::new();
        let mut work = || growth.push((0..rounds).map(|_| run_at_once(threads)).sum::<f64>());
        let native = seconds_on(libc::CLOCK_PROCESS_CPUTIME_ID, &mut work);
        let mut count = None;
        let translated = seconds_on(libc::CLOCK_PROCESS_CPUTIME_ID, || {
            count = Some(reader.measure(&mut work).1)
        });
        let (count, all) = (count.unwrap(), (threads * rounds) as f64);
        let (ratio, memory) = (translated / native, (growth[1] - growth[0]) / all);
        println!(
            "{threads:>12} {rounds:>7} {:>15.0} {ratio:>31.1} {memory:>28.0}  {}; {count}",
            native / all * 1e6,
            verdict(count.value().is_some() && ratio <= 10.0 && memory <= 256.0),
        );
    }
}
