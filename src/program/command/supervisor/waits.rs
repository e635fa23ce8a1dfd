//! Finishing the system calls that only tracing has cut short.
//!
//! The kernel wakes a traced thread even for a signal that it ignores, and for a pause. Most calls then
//! start again by themselves. The others would fail with EINTR, or transfer only a part.

use std::ffi::c_long;
use std::time::Duration;

use crate::sys::trace::{Registers, Tracee};
use crate::translate::arch::{Restart, ThreadState};
use crate::translate::syscalls::Syscall;

/// The waits that fail with EINTR. They are watched once a process may get signals that it ignores, so
/// that it is known when they began.
pub(super) const WAITS: [c_long; 7] = [
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_io_getevents,
];

/// Has a call that failed with EINTR start again, unless a handler runs. Returns whether it will.
pub(super) fn restart_if_interrupted(registers: &mut Registers) -> bool {
    // A descriptor is closed even if its `close` fails.
    let restarts =
        (registers.call_that_failed(libc::EINTR)).is_some_and(|it| it != libc::SYS_close);
    if restarts {
        registers.restart(Restart::UnlessHandlerRuns);
    }
    restarts
}

/// Whether the call is a wait that may block.
pub(super) fn may_block(call: &Syscall) -> bool {
    let is_poll = has_milliseconds(call) && call.int(3) == 0;
    WAITS.contains(&call.number) && !is_poll
}

fn has_milliseconds(call: &Syscall) -> bool {
    [libc::SYS_epoll_wait, libc::SYS_epoll_pwait].contains(&call.number)
}

/// Whether the thread is coming out of a call that a signal or a pause may have cut short.
pub(super) fn is_cut_short(registers: &Registers) -> bool {
    registers.call_that_failed(libc::EINTR).is_some() || rest_of_transfer(registers).is_some()
}

/// Takes the time that is `spent` from the timeout of the wait that the thread is beginning, if it has one.
pub(super) fn shorten(id: Tracee, registers: &mut Registers, spent: Duration) -> Option<()> {
    let (call, _) = registers.current_call()?;
    let mut arguments = call.arguments;
    if has_milliseconds(&call) {
        let timeout = u64::try_from(call.int(3)).ok()?;
        arguments[3] = timeout.saturating_sub(spent.as_millis() as u64);
        registers.set_arguments(arguments);
        return Some(());
    }
    let pointer = &mut arguments[match call.number {
        libc::SYS_rt_sigtimedwait => 2,
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => 3,
        libc::SYS_io_getevents => 4,
        _ => return None,
    }];
    let [seconds, nanoseconds] = [0, 8].map(|at| id.peek(pointer.wrapping_add(at)).ok());
    let timeout = Duration::from_secs(seconds?).checked_add(Duration::from_nanos(nanoseconds?))?;
    let rest = timeout.saturating_sub(spent);
    // The program's own timeout may be read-only, or shared with a thread.
    *pointer = registers.below_stack(16);
    id.write(*pointer, &[rest.as_secs(), rest.subsec_nanos().into()])
        .ok()?;
    registers.set_arguments(arguments);
    Some(())
}

/// If the thread is coming out of a write that did only a part, the call that does the rest, and how
/// many bytes are done.
pub(super) fn rest_of_transfer(registers: &Registers) -> Option<(Syscall, u64)> {
    let (mut call, result) = registers.current_call()?;
    let is_write = [libc::SYS_write, libc::SYS_sendto].contains(&call.number);
    let [_, buffer, length, ..] = &mut call.arguments;
    let done = u64::try_from(result)
        .ok()
        .filter(|it| is_write && (1..*length).contains(it))?;
    (*buffer, *length) = (*buffer + done, *length - done);
    Some((call, done))
}

/// Gives a thread that has tried the rest of a transfer the result of the whole.
pub(super) fn add_to_result(registers: &mut Registers, done: u64) {
    let more = registers.current_call().map_or(0, |(_, result)| result);
    // An error can raise a signal, and that must not lead to another try.
    if more <= 0 && !registers.will_restart() {
        registers.forget_call();
    }
    registers.set_result(done.cast_signed() + more.max(0));
}
