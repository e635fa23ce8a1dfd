//! One run, in a process of its own: it takes its measures, and counts each sum.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use pmcount::Counter;
use pmcount::host::{Measure, Steadied, Steady};
use serde::{Deserialize, Serialize};

const ELEMENTS: u32 = 1 << 20;

/// How long a guard sleeps while it looks for a quiet CPU.
const GUARD_SLEEP: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub event: String,
    pub sums: usize,
    pub pin: bool,
    pub lock_memory: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub counts: Vec<u64>,
    pub refusals: Vec<String>,
}

pub fn run(request: &Request) -> Result<Run> {
    let data: Vec<u32> = (0..ELEMENTS).collect();
    let steady = Steady::new().lock_memory(request.lock_memory);
    let count = || count_sums(request, &data);
    let (counts, refusals) = match (request.pin, request.lock_memory) {
        (true, _) => {
            let guard = steady.apply();
            (count(), refusals(&guard, request))
        }
        (false, true) => with_guard_elsewhere(steady, request, count),
        (false, false) => {
            // Every run starts from the same idle CPU and fresh time slice.
            thread::sleep(GUARD_SLEEP);
            (count(), Vec::new())
        }
    };
    let counts = counts?;
    Ok(Run { counts, refusals })
}

/// A guard always pins its own thread, but locks the whole process's memory.
fn with_guard_elsewhere<T>(
    steady: Steady,
    request: &Request,
    work: impl FnOnce() -> T,
) -> (T, Vec<String>) {
    let meeting = Barrier::new(2);
    thread::scope(|scope| {
        let holder = scope.spawn(|| {
            let guard = steady.apply();
            meeting.wait();
            meeting.wait();
            refusals(&guard, request)
        });
        meeting.wait();
        let result = work();
        meeting.wait();
        (result, holder.join().expect("the guard does not panic"))
    })
}

fn refusals(guard: &Steadied, request: &Request) -> Vec<String> {
    let outcomes = guard.outcomes().iter();
    outcomes
        .filter(|it| !it.is_applied() && (request.pin || it.measure() != Measure::Pin))
        .map(ToString::to_string)
        .collect()
}

fn count_sums(request: &Request, data: &[u32]) -> Result<Vec<u64>> {
    let reader = Counter::builder(request.event.as_str()).reader()?;
    black_box(sum(data));
    (0..request.sums)
        .map(|_| {
            let (_, count) = reader.measure(|| black_box(sum(black_box(data))));
            let missing = || format!("a sum has no count of {}: {count}", request.event);
            count.value().with_context(missing)
        })
        .collect()
}

/// One load for each element, since a vectorized sum would be several times shorter than the
/// published one.
#[inline(never)]
fn sum(data: &[u32]) -> u32 {
    data.iter().fold(0, |sum: u32, element| {
        // SAFETY: a reference is valid for reads.
        sum.wrapping_add(unsafe { std::ptr::read_volatile(element) })
    })
}
