//! This thread's CPU time, which other work on the machine disturbs less than the wall clock.

use std::hint::black_box;

fn now(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    assert_eq!(status, 0);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    seconds_on(libc::CLOCK_THREAD_CPUTIME_ID, work)
}

pub fn seconds_on<T>(clock: libc::clockid_t, work: impl FnOnce() -> T) -> f64 {
    let start = now(clock);
    black_box(work());
    now(clock) - start
}

pub fn least(tries: usize, mut time: impl FnMut() -> f64) -> f64 {
    (0..tries).map(|_| time()).fold(f64::INFINITY, f64::min)
}
