//! The system calls that read a clock, wait for it or set a timer, and what their arguments mean.

use std::ffi::{c_int, c_long};

use crate::sys::procfs::Fields;
use crate::sys::trace::{Call, SYS_FUTEX_WAIT, Tracee};

pub(super) const SECOND: u64 = 1_000_000_000;
pub(super) const MILLISECOND: u64 = 1_000_000;

/// Every call that [`ClockRequest::of`] knows.
pub(in crate::program::command) const SYSCALLS: &[c_long] = &[
    libc::SYS_clock_gettime,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_futex,
    libc::SYS_futex_waitv,
    SYS_FUTEX_WAIT,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semtimedop,
    libc::SYS_mq_timedsend,
    libc::SYS_mq_timedreceive,
    libc::SYS_io_getevents,
    libc::SYS_timerfd_settime,
    libc::SYS_timer_create,
    libc::SYS_timer_settime,
    libc::SYS_timer_delete,
    libc::SYS_setitimer,
    libc::SYS_openat,
    libc::SYS_exit_group,
    #[cfg(linux_x86_64)]
    libc::SYS_open,
    #[cfg(linux_x86_64)]
    libc::SYS_poll,
    #[cfg(linux_x86_64)]
    libc::SYS_select,
    #[cfg(linux_x86_64)]
    libc::SYS_epoll_wait,
    #[cfg(linux_x86_64)]
    libc::SYS_alarm,
];

/// The operations of `futex` that may have a timeout.
pub(in crate::program::command) const TIMED_FUTEXES: [c_int; 5] = [
    libc::FUTEX_WAIT,
    libc::FUTEX_WAIT_BITSET,
    libc::FUTEX_WAIT_REQUEUE_PI,
    libc::FUTEX_LOCK_PI,
    libc::FUTEX_LOCK_PI2,
];

/// A clock that counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::program::command) enum ClockId {
    Monotonic,
    /// The CPU time of the process to which this thread belongs.
    Process(Tracee),
    Thread(Tracee),
}

impl ClockId {
    pub const MONOTONIC: [c_int; 5] = [
        libc::CLOCK_MONOTONIC,
        libc::CLOCK_MONOTONIC_RAW,
        libc::CLOCK_MONOTONIC_COARSE,
        libc::CLOCK_BOOTTIME,
        libc::CLOCK_BOOTTIME_ALARM,
    ];

    /// `None` for a clock that stays real.
    pub(super) fn of(number: c_int, caller: Tracee) -> Option<Self> {
        // A negative number holds the complement of a task's id above these three bits.
        const KIND: c_int = 3;
        const OF_THREAD: c_int = 4;
        match number {
            _ if Self::MONOTONIC.contains(&number) => Some(Self::Monotonic),
            libc::CLOCK_PROCESS_CPUTIME_ID => Some(Self::Process(caller)),
            libc::CLOCK_THREAD_CPUTIME_ID => Some(Self::Thread(caller)),
            // The last kind is a device's clock.
            ..0 if number & KIND != KIND => {
                let task = match !(number >> 3) {
                    0 => caller,
                    id => Tracee(id.cast_unsigned()),
                };
                Some(match number & OF_THREAD {
                    0 => Self::Process(task),
                    _ => Self::Thread(task),
                })
            }
            _ => None,
        }
    }
}

/// What a call asks of the clock.
#[derive(Clone, Copy)]
pub(in crate::program::command) enum ClockRequest {
    Read {
        clock: ClockId,
        into: u64,
    },
    Wait(Wait),
    /// The kernel takes up a wait that a signal with no handler has interrupted.
    Restart,
    CreateTimer {
        clock: c_int,
        id_address: u64,
    },
    SetTimer(TimerSetting),
    DeleteTimer(TimerId),
    /// These two matter for a [profile](super::profiles).
    CreateFile,
    Exit,
}

#[derive(Clone, Copy)]
pub(in crate::program::command) struct Wait {
    pub(super) timeout: Timeout,
    pub(super) origin: TimeoutOrigin,
    /// The call's result if the wait runs out.
    pub(super) timed_out: i64,
    /// Whether the call, if interrupted, tells the program how much real time was left.
    pub(super) tells_rest: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Timeout {
    Nanoseconds(u64),
    /// The argument at this position points to the time.
    Pointer(usize, Format),
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    Timespec,
    Timeval,
}

/// What a timeout is measured from.
#[derive(Clone, Copy)]
pub(super) enum TimeoutOrigin {
    Now,
    /// The start of this clock. The call also takes a relative time if its second argument lacks
    /// `TIMER_ABSTIME`.
    Flagged(c_int),
    /// The start of this clock, with no relative form.
    Fixed(c_int),
}

#[derive(Clone, Copy)]
pub(in crate::program::command) struct TimerSetting {
    pub(super) timer: TimerId,
    /// A pointer leads to the interval, which the first expiry follows.
    pub(super) times: Timeout,
    pub(super) is_absolute: bool,
}

/// A timer within its process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::program::command) enum TimerId {
    Descriptor(c_int),
    Posix(c_int),
    /// The one that `alarm` and `setitimer` share.
    Alarm,
}

impl ClockRequest {
    /// `None` if the call has nothing to do with a counting clock, as a wait with no timeout has not.
    pub fn of(thread: Tracee, call: &Call) -> Option<Self> {
        use {Format::*, TimeoutOrigin::*};
        let int = |at: usize| call.arguments[at] as c_int;
        let pointer =
            |at: usize, format| (call.arguments[at] != 0).then_some(Timeout::Pointer(at, format));
        let milliseconds =
            |at: usize| (int(at) > 0).then(|| Timeout::Nanoseconds(int(at) as u64 * MILLISECOND));
        let wait = |timeout: Option<Timeout>, origin, errno: c_int, tells_rest| {
            Some(Self::Wait(Wait {
                timeout: timeout?,
                origin,
                timed_out: -i64::from(errno),
                tells_rest,
            }))
        };
        let until = |at, clock| wait(pointer(at, Timespec), Fixed(clock), libc::ETIMEDOUT, false);
        let set = |timer, times: Option<Timeout>, is_absolute| {
            Some(Self::SetTimer(TimerSetting {
                timer,
                times: times?,
                is_absolute,
            }))
        };
        let is_absolute = int(1) & libc::TIMER_ABSTIME != 0;
        match call.number {
            libc::SYS_clock_gettime => Some(Self::Read {
                clock: ClockId::of(int(0), thread)?,
                into: call.arguments[1],
            }),
            libc::SYS_nanosleep => wait(pointer(0, Timespec), Now, 0, true),
            libc::SYS_clock_nanosleep if is_absolute => {
                wait(pointer(2, Timespec), Flagged(int(0)), 0, false)
            }
            libc::SYS_clock_nanosleep if is_cpu_time(int(0), thread) => None,
            libc::SYS_clock_nanosleep => wait(pointer(2, Timespec), Now, 0, true),
            libc::SYS_futex => match int(1) & libc::FUTEX_CMD_MASK {
                libc::FUTEX_WAIT => wait(pointer(3, Timespec), Now, libc::ETIMEDOUT, false),
                libc::FUTEX_LOCK_PI => until(3, libc::CLOCK_REALTIME),
                libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAIT_REQUEUE_PI | libc::FUTEX_LOCK_PI2 => {
                    match int(1) & libc::FUTEX_CLOCK_REALTIME {
                        0 => until(3, libc::CLOCK_MONOTONIC),
                        _ => until(3, libc::CLOCK_REALTIME),
                    }
                }
                _ => None,
            },
            libc::SYS_futex_waitv => until(3, int(4)),
            SYS_FUTEX_WAIT => until(4, int(5)),
            libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => until(4, libc::CLOCK_REALTIME),
            libc::SYS_ppoll => wait(pointer(2, Timespec), Now, 0, true),
            libc::SYS_pselect6 => wait(pointer(4, Timespec), Now, 0, true),
            libc::SYS_epoll_pwait => wait(milliseconds(3), Now, 0, false),
            libc::SYS_epoll_pwait2 => wait(pointer(3, Timespec), Now, 0, false),
            libc::SYS_io_getevents => wait(pointer(4, Timespec), Now, 0, false),
            libc::SYS_semtimedop => wait(pointer(3, Timespec), Now, libc::EAGAIN, false),
            // Even with no timeout, this call may take a timer's signal.
            libc::SYS_rt_sigtimedwait => {
                let timeout = pointer(2, Timespec).or(Some(Timeout::Nanoseconds(u64::MAX)));
                wait(timeout, Now, libc::EAGAIN, false)
            }
            libc::SYS_restart_syscall => Some(Self::Restart),
            libc::SYS_timerfd_settime => set(
                TimerId::Descriptor(int(0)),
                pointer(2, Timespec),
                is_absolute,
            ),
            libc::SYS_timer_create => Some(Self::CreateTimer {
                clock: int(0),
                id_address: call.arguments[2],
            }),
            libc::SYS_timer_settime => {
                set(TimerId::Posix(int(0)), pointer(2, Timespec), is_absolute)
            }
            libc::SYS_timer_delete => Some(Self::DeleteTimer(TimerId::Posix(int(0)))),
            libc::SYS_setitimer if int(0) == libc::ITIMER_REAL => {
                let times = pointer(1, Timeval).or(Some(Timeout::Nanoseconds(0)));
                set(TimerId::Alarm, times, false)
            }
            libc::SYS_openat if int(2) & libc::O_CREAT != 0 => Some(Self::CreateFile),
            libc::SYS_exit_group => Some(Self::Exit),
            #[cfg(linux_x86_64)]
            libc::SYS_open if int(1) & libc::O_CREAT != 0 => Some(Self::CreateFile),
            #[cfg(linux_x86_64)]
            libc::SYS_poll => wait(milliseconds(2), Now, 0, false),
            #[cfg(linux_x86_64)]
            libc::SYS_select => wait(pointer(4, Timeval), Now, 0, true),
            #[cfg(linux_x86_64)]
            libc::SYS_epoll_wait => wait(milliseconds(3), Now, 0, false),
            #[cfg(linux_x86_64)]
            libc::SYS_alarm => {
                let nanoseconds = u64::from(int(0).cast_unsigned()) * SECOND;
                set(
                    TimerId::Alarm,
                    Some(Timeout::Nanoseconds(nanoseconds)),
                    false,
                )
            }
            _ => None,
        }
    }
}

pub(super) fn is_cpu_time(clock: c_int, thread: Tracee) -> bool {
    ClockId::of(clock, thread).is_some_and(|it| it != ClockId::Monotonic)
}

/// The clock of a `timerfd`. `None` if the descriptor is something else, or has been closed.
pub(super) fn clock_of_descriptor(process: Tracee, descriptor: c_int) -> Option<c_int> {
    Fields::read(format_args!("{process}/fdinfo/{descriptor}")).word("clockid", 0)
}

impl Format {
    /// The size of a time in either format.
    pub const BYTES: u64 = 16;

    /// The time at `address`, in nanoseconds. `None` if the kernel will refuse it.
    pub fn read(self, thread: Tracee, address: u64) -> Option<u64> {
        let unit = match self {
            Self::Timespec => 1,
            Self::Timeval => 1000,
        };
        let word =
            |at| u64::try_from(thread.peek(address.checked_add(at)?).ok()?.cast_signed()).ok();
        let fraction = word(8)?.checked_mul(unit).filter(|it| *it < SECOND)?;
        Some(word(0)?.saturating_mul(SECOND).saturating_add(fraction))
    }
}

pub(super) fn timespec(nanoseconds: u64) -> [u64; 2] {
    [nanoseconds / SECOND, nanoseconds % SECOND]
}
