//! What code that runs on the rig can ask of it. Each call concerns the calling thread.

use std::arch::asm;

use super::control::{self, Stepping};
use super::{Disturbance, Tally};

#[inline(always)]
fn request(code: u64, first: u64, second: u64) -> u64 {
    let result: i64;
    // SAFETY: the rig answers this ioctl, and writes only to the `Tally` that `tally` passes.
    // Off the rig it fails with EBADF.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") libc::SYS_ioctl => result,
            in("rdi") -1, in("rsi") code, in("rdx") first, in("r10") second,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    assert!(result >= 0, "not running on the simulated PMU");
    result as u64
}

/// Applies the disturbances, in order, once `instructions` more have retired.
pub fn disturb_after(instructions: u64, disturbances: &[Disturbance]) {
    request(
        control::DISTURB_AFTER,
        instructions,
        Disturbance::pack(disturbances),
    );
}

pub fn disturb_now(disturbances: &[Disturbance]) {
    disturb_after(0, disturbances);
}

pub fn disturb_every(instructions: u64, disturbances: &[Disturbance]) {
    request(
        control::DISTURB_EVERY,
        instructions,
        Disturbance::pack(disturbances),
    );
}

/// Applies each disturbance independently, `mean` instructions apart on average.
pub fn disturb_randomly(mean: u64, disturbances: &[Disturbance]) {
    request(
        control::DISTURB_RANDOMLY,
        mean,
        Disturbance::pack(disturbances),
    );
}

/// Cancels every disturbance to come, and says how many one-off ones were among them.
pub fn calm() -> u64 {
    request(control::CALM, 0, 0)
}

/// Runs `region` once for each of its instruction boundaries, with the disturbances there, and
/// passes `check` the boundary and the result. Returns the number of boundaries.
pub fn at_every_boundary<T>(
    disturbances: &[Disturbance],
    region: impl FnMut() -> T,
    check: impl FnMut(u64, T),
) -> u64 {
    at_first_boundaries(u64::MAX, disturbances, region, check)
}

/// As [`at_every_boundary`], for a region whose end is of no interest.
pub fn at_first_boundaries<T>(
    limit: u64,
    disturbances: &[Disturbance],
    mut region: impl FnMut() -> T,
    mut check: impl FnMut(u64, T),
) -> u64 {
    for boundary in 0..limit {
        disturb_after(boundary, disturbances);
        let result = region();
        if calm() > 0 {
            return boundary;
        }
        check(boundary, result);
    }
    limit
}

/// Everything that the rig has stepped so far.
#[inline(always)]
pub fn tally() -> Tally {
    let mut tally = Tally::default();
    request(control::TALLY, &raw mut tally as u64, 0);
    tally
}

/// What the rig stepped in `region`, with a few instructions of the two marks around it.
#[inline(never)]
pub fn tally_of<T>(region: impl FnOnce() -> T) -> (T, Tally) {
    let start = tally();
    let result = std::hint::black_box(region());
    (result, tally().since(start))
}

/// Steps `region` even while no counter is on.
pub fn stepped<T>(region: impl FnOnce() -> T) -> T {
    with_stepping(Stepping::Always, region)
}

/// As [`stepped`], with the thread itself running every instruction.
pub fn stepped_without_proxy<T>(region: impl FnOnce() -> T) -> T {
    with_stepping(Stepping::WithoutProxy, region)
}

/// Runs `region` at full speed. No hardware event counts it.
pub fn unobserved<T>(region: impl FnOnce() -> T) -> T {
    with_stepping(Stepping::Never, region)
}

fn with_stepping<T>(mode: Stepping, region: impl FnOnce() -> T) -> T {
    let before = request(control::SET_STEPPING, mode as u64, 0);
    let result = region();
    request(control::SET_STEPPING, before, 0);
    result
}

/// How many simulated events a descriptor or a mapping keeps alive, in all processes.
pub fn live_events() -> u64 {
    request(control::LIVE_EVENTS, 0, 0)
}
