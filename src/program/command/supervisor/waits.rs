//! Finishing the system calls that only tracing has cut short.
//!
//! The kernel wakes a traced thread even for a signal that it ignores, and for a pause. Most calls then
//! start again by themselves. The others would fail with EINTR, or transfer only a part.

use std::ffi::c_long;
use std::fs;
use std::mem::offset_of;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

use super::state::CallPurpose;
use crate::program::command::process;
use crate::sys::trace::{Tracee, UserRegs};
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
pub(super) fn restart_if_interrupted(registers: &mut UserRegs) -> bool {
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
pub(super) fn is_cut_short(id: Tracee, registers: &UserRegs) -> bool {
    registers.call_that_failed(libc::EINTR).is_some() || rest_of_transfer(id, registers).is_some()
}

/// Takes the time that is `spent` from the timeout of the wait that the thread is beginning, if it has one.
pub(super) fn shorten(id: Tracee, registers: &mut UserRegs, spent: Duration) -> Option<()> {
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
    *pointer = place_for_timeout(registers);
    id.write(*pointer, &[rest.as_secs(), rest.subsec_nanos().into()])
        .ok()?;
    registers.set_arguments(arguments);
    Some(())
}

/// It lies within one page.
pub(super) fn place_for_timeout(registers: &UserRegs) -> u64 {
    registers.below_stack(16) & !15
}

/// Whether the descriptor is `/dev/zero` or a random device, of which only a signal makes a read short.
fn is_endless(id: Tracee, descriptor: u64) -> bool {
    let devices = [5, 8, 9].map(|minor| libc::makedev(1, minor));
    let file = fs::metadata(process::descriptor(id, descriptor as i32));
    file.is_ok_and(|it| it.file_type().is_char_device() && devices.contains(&it.rdev()))
}

/// If the thread is coming out of a transfer that did only a part, a call that does more of it.
pub(super) fn rest_of_transfer(id: Tracee, registers: &UserRegs) -> Option<(Syscall, CallPurpose)> {
    let (Syscall { number, arguments }, result) = registers.current_call()?;
    let done = u64::try_from(result).ok().filter(|it| *it > 0)?;
    let [descriptor, start, length, ..] = arguments;
    let pair_at = |address: u64| Some((id.peek(address).ok()?, id.peek(address + 8).ok()?));
    // The part of a list of buffers in which the call has stopped.
    let unfinished = |(list, count): (u64, u64)| {
        let mut skipped = done;
        for at in 0..count {
            let (start, length) = pair_at(list + at * size_of::<libc::iovec>() as u64)?;
            match skipped.checked_sub(length) {
                Some(rest) => skipped = rest,
                None => return Some((start + skipped, length - skipped)),
            }
        }
        None
    };
    let (next, (start, length), flags) = match number {
        libc::SYS_write | libc::SYS_sendto if done < length => {
            (number, (start + done, length - done), arguments[3])
        }
        libc::SYS_read if done < length && is_endless(id, descriptor) => {
            (number, (start + done, length - done), 0)
        }
        libc::SYS_readv if is_endless(id, descriptor) => {
            (libc::SYS_read, unfinished((start, length))?, 0)
        }
        libc::SYS_getrandom if done < arguments[1] => {
            let [buffer, length, flags, ..] = arguments;
            let arguments = [buffer + done, length - done, flags, 0, 0, 0];
            return Some((
                Syscall { number, arguments },
                CallPurpose::Transfer { number, done },
            ));
        }
        libc::SYS_writev => (libc::SYS_write, unfinished((start, length))?, 0),
        libc::SYS_sendmsg => {
            let list = pair_at(start + offset_of!(libc::msghdr, msg_iov) as u64)?;
            (libc::SYS_sendto, unfinished(list)?, arguments[2])
        }
        _ => return None,
    };
    // Only a stream can take a part, and it needs no address.
    let rest = Syscall {
        number: next,
        arguments: [descriptor, start, length, flags, 0, 0],
    };
    Some((rest, CallPurpose::Transfer { number, done }))
}

/// Shows a thread that has done more of a transfer as coming out of the program's call.
pub(super) fn finish_transfer(registers: &mut UserRegs, number: c_long, done: u64) {
    let more = registers.current_call().map_or(0, |(_, result)| result);
    // An error can raise a signal, and that must not lead to another try.
    let may_go_on = more > 0 || registers.will_restart();
    registers.set_current_call(may_go_on.then_some(number));
    registers.set_result(done.cast_signed() + more.max(0));
}
