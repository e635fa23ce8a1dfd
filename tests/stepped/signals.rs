//! The program's own signals, masks and handlers.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{io, ptr};

use nix::sys::signal::{
    SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, raise, sigaction,
};
use pmcount::{Counter, Missing};

use crate::counting::{assert_healthy, stepper};
use crate::support::assembly::{nops, spin};
use crate::support::suite::{Test, tests};
use crate::support::value;

pub const TESTS: &[Test] = tests![
    a_region_may_block_every_signal,
    a_thread_that_blocks_every_signal_can_measure,
    the_limit_may_strike_while_signals_are_blocked,
    bad_mask_requests_fail_as_they_would,
    a_pending_signal_arrives_when_it_is_unblocked,
    a_timers_handler_keeps_running_and_is_not_counted,
    a_signal_interrupts_a_blocking_call,
    a_handler_may_measure,
    a_handler_on_a_small_stack_survives,
    a_blocked_sigtrap_stays_pending,
    a_jump_to_nowhere_reaches_the_programs_handler,
    a_region_that_takes_over_sigtrap_has_no_value,
    the_programs_sigtrap_handler_gets_its_own_traps,
    an_unhandled_breakpoint_still_ends_the_process,
];

pub static HANDLED: AtomicU64 = AtomicU64::new(0);

extern "C" fn note(_: c_int) {
    HANDLED.fetch_add(1, SeqCst);
}

pub fn noting() -> usize {
    note as *const () as usize
}

/// Returns the handler as it was. Calls that it interrupts are not restarted.
pub fn swap_handler(signal: c_int, handler: Option<usize>) -> usize {
    // SAFETY: zeros are a valid `sigaction`, and the tests' handlers may run at any time.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        new.sa_sigaction = handler.unwrap_or(0);
        assert_eq!(
            libc::sigaction(
                signal,
                handler.map_or(ptr::null(), |_| &raw const new),
                &mut old
            ),
            0
        );
        old.sa_sigaction
    }
}

fn start_timer(microseconds: i64) {
    let period = libc::timeval {
        tv_sec: 0,
        tv_usec: microseconds,
    };
    let timer = libc::itimerval {
        it_interval: period,
        it_value: period,
    };
    // SAFETY: `timer` is live, and the old value is not asked for.
    let status = unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0) };
    assert_eq!(status, 0);
}

fn trap_is_blocked() -> bool {
    SigSet::thread_get_mask().unwrap().contains(Signal::SIGTRAP)
}

fn a_region_may_block_every_signal() {
    let reader = stepper();
    let (seen, count) = reader.measure(|| {
        let before = SigSet::all()
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)
            .unwrap();
        let while_blocked = trap_is_blocked();
        before.thread_set_mask().unwrap();
        (while_blocked, trap_is_blocked())
    });
    assert_eq!(seen, (true, false));
    assert!(value(count) > 20);

    value(reader.measure(|| SigSet::all().thread_block().unwrap()).1);
    assert!(
        trap_is_blocked(),
        "the region's last word on the mask stands"
    );
}

fn a_thread_that_blocks_every_signal_can_measure() {
    SigSet::all().thread_block().unwrap();
    let reader = stepper();
    assert!(reader.measure(trap_is_blocked).0);
    assert_healthy(&reader);
    assert!(trap_is_blocked());
}

fn the_limit_may_strike_while_signals_are_blocked() {
    let reader = Counter::builder("instructions-stepped")
        .step_limit(1000)
        .reader()
        .unwrap();
    let (seen, count) = reader.measure(|| {
        SigSet::all().thread_block().unwrap();
        spin(100_000);
        let while_blocked = trap_is_blocked();
        SigSet::all().thread_unblock().unwrap();
        while_blocked
    });
    assert_eq!(
        (seen, trap_is_blocked(), count.missing()),
        (true, false, Some(Missing::StepLimit))
    );
}

fn bad_mask_requests_fail_as_they_would() {
    let mask = 0_u64;
    let good = &raw const mask as usize;
    let requests = || {
        [
            (libc::SIG_BLOCK, 8, 0, 8),
            (libc::SIG_BLOCK, 0, 8, 8),
            (77, good, 0, 8),
            (77, 0, 0, 8),
            (0, good, 0, 4),
        ]
        .map(|(how, new, old, size): (c_int, usize, usize, usize)| {
            // SAFETY: no request names memory that the kernel could write.
            let result = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, new, old, size) };
            (result != 0).then(|| io::Error::last_os_error().raw_os_error())
        })
    };
    let (stepped, count) = stepper().measure(requests);
    assert_eq!(stepped, requests());
    assert!(value(count) > 0 && stepped[0] == Some(Some(libc::EFAULT)));
}

fn a_pending_signal_arrives_when_it_is_unblocked() {
    swap_handler(libc::SIGUSR1, Some(noting()));
    let (seen, count) = stepper().measure(|| {
        let set = SigSet::from(Signal::SIGUSR1);
        set.thread_block().unwrap();
        raise(Signal::SIGUSR1).unwrap();
        let while_blocked = HANDLED.load(SeqCst);
        set.thread_unblock().unwrap();
        (while_blocked, HANDLED.load(SeqCst))
    });
    assert_eq!(seen, (0, 1));
    value(count);
}

fn a_timers_handler_keeps_running_and_is_not_counted() {
    let reader = stepper();
    let work = || {
        for _ in 0..300 {
            spin(10);
            std::thread::yield_now();
        }
    };
    let quiet = value(reader.measure(work).1);
    swap_handler(libc::SIGALRM, Some(noting()));
    start_timer(200);
    let interrupted = value(reader.measure(work).1);
    start_timer(0);
    assert!(HANDLED.load(SeqCst) > 5);
    assert_eq!(interrupted, quiet);
}

fn a_signal_interrupts_a_blocking_call() {
    let reader = stepper();
    swap_handler(libc::SIGALRM, Some(noting()));
    start_timer(5_000);
    let (errno, count) = reader.measure(|| {
        (
            // SAFETY: takes no pointer.
            unsafe { libc::pause() },
            io::Error::last_os_error().raw_os_error(),
        )
    });
    start_timer(0);
    assert_eq!(errno, (-1, Some(libc::EINTR)));
    value(count);
}

fn a_handler_may_measure() {
    extern "C" fn measure(_: c_int) {
        HANDLED.store(stepper().measure(nops::<12>).1.value().unwrap_or(0), SeqCst);
    }
    let reader = stepper();
    let work = || raise(Signal::SIGUSR1).unwrap();
    swap_handler(libc::SIGUSR1, Some(noting()));
    let plain = value(reader.measure(work).1);
    swap_handler(libc::SIGUSR1, Some(measure as *const () as usize));
    assert_eq!(
        (value(reader.measure(work).1), HANDLED.load(SeqCst)),
        (plain, 12)
    );
}

fn a_region_that_takes_over_sigtrap_has_no_value() {
    let reader = stepper();
    let mut expected = libc::SIG_DFL;
    for handler in [noting(), libc::SIG_IGN, libc::SIG_DFL] {
        let ((before, nested), count) = reader.measure(|| {
            (
                swap_handler(libc::SIGTRAP, Some(handler)),
                reader.measure(nops::<3>).1,
            )
        });
        assert_eq!(
            [count.missing(), nested.missing()],
            [Some(Missing::TrapTaken); 2]
        );
        assert_eq!(
            (before, swap_handler(libc::SIGTRAP, None)),
            (expected, handler)
        );
        assert_healthy(&reader);
        expected = handler;
    }
    assert_eq!(
        HANDLED.load(SeqCst),
        0,
        "the program's handler saw our traps"
    );
}

fn breakpoint() {
    // SAFETY: it only raises SIGTRAP.
    unsafe { std::arch::asm!("int3", "nop") };
}

fn the_programs_sigtrap_handler_gets_its_own_traps() {
    swap_handler(libc::SIGTRAP, Some(noting()));
    let reader = stepper();
    assert_healthy(&reader);
    assert_eq!(
        (swap_handler(libc::SIGTRAP, None), HANDLED.load(SeqCst)),
        (noting(), 0)
    );
    for trap in [breakpoint, || raise(Signal::SIGTRAP).unwrap()] {
        assert_eq!(reader.measure(trap).1.missing(), Some(Missing::TrapTaken));
    }
    assert_eq!(HANDLED.load(SeqCst), 2);
    assert_healthy(&reader);
}

fn an_unhandled_breakpoint_still_ends_the_process() {
    let mut status = 0;
    // SAFETY: this process has one thread, and the child never returns. It leaves no core file.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            stepper().measure(breakpoint);
            libc::_exit(0);
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(
        std::process::ExitStatus::from_raw(status).signal(),
        Some(libc::SIGTRAP)
    );
}

fn a_handler_on_a_small_stack_survives() {
    thread_local!(static READER: pmcount::Reader = stepper());
    extern "C" fn measure(_: c_int) {
        let count = READER.with(|reader| reader.measure(nops::<12>).1);
        HANDLED.store(
            count.value().map_or(1, |value| (value == 12).into()),
            SeqCst,
        );
    }
    READER.with(assert_healthy);
    let action = SigAction::new(
        SigHandler::Handler(measure),
        SaFlags::SA_ONSTACK,
        SigSet::empty(),
    );
    // SAFETY: the handler runs only during the `raise` below.
    unsafe { sigaction(Signal::SIGUSR1, &action) }.unwrap();
    raise(Signal::SIGUSR1).unwrap();
    assert_eq!(HANDLED.load(SeqCst), 1);
}

fn a_blocked_sigtrap_stays_pending() {
    swap_handler(libc::SIGTRAP, Some(noting()));
    let trap = SigSet::from(Signal::SIGTRAP);
    let ((), count) = stepper().measure(|| {
        trap.thread_block().unwrap();
        raise(Signal::SIGTRAP).unwrap();
    });
    assert_eq!(
        (count.missing(), HANDLED.load(SeqCst)),
        (Some(Missing::TrapTaken), 0)
    );
    trap.thread_unblock().unwrap();
    assert_eq!(HANDLED.load(SeqCst), 1);
}

fn a_jump_to_nowhere_reaches_the_programs_handler() {
    extern "C" fn pass(_: c_int) {
        // SAFETY: takes no pointer.
        unsafe { libc::_exit(0) }
    }
    swap_handler(libc::SIGSEGV, Some(pass as *const () as usize));
    // SAFETY: the jump faults, and the handler ends the process.
    stepper().measure(|| unsafe { std::arch::asm!("jmp {}", in(reg) 0x2000_usize) });
    unreachable!("the jump did not fault");
}
