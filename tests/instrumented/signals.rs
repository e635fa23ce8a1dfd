//! The program's own signals, masks and handlers.

use std::ffi::c_int;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::signal::{
    SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, raise, sigaction,
};
use pmcount::{Counter, Missing};
use support::assembly::{nops, spin};
use support::value;
use support::{Test, tests};

use crate::engine::{Engine, assert_healthy, on_both_engines};
use crate::handlers::{HANDLED, noting, start_timer, swap_handler};

pub fn tests() -> Vec<Test> {
    let mut tests = on_both_engines![
        a_region_may_block_every_signal,
        a_thread_that_blocks_every_signal_can_measure,
        bad_mask_requests_fail_as_they_would,
        a_pending_signal_arrives_when_it_is_unblocked,
        a_timers_handler_keeps_running_and_is_not_counted,
        a_signal_interrupts_a_blocking_call,
        a_handler_may_measure,
        a_handler_on_a_small_stack_survives,
        a_blocked_sigtrap_stays_pending,
        a_jump_to_nowhere_reaches_the_programs_handler,
        a_region_may_take_over_sigtrap,
        the_programs_sigtrap_handler_gets_its_own_traps,
        an_unhandled_breakpoint_still_ends_the_process,
    ];
    tests.extend(tests![the_limit_may_strike_while_signals_are_blocked,]);
    tests
}

/// The engine for a handler to measure with.
static ENGINE: OnceLock<Engine> = OnceLock::new();

fn trap_is_blocked() -> bool {
    SigSet::thread_get_mask().unwrap().contains(Signal::SIGTRAP)
}

fn a_region_may_block_every_signal(engine: Engine) {
    let reader = engine.reader();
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

fn a_thread_that_blocks_every_signal_can_measure(engine: Engine) {
    SigSet::all().thread_block().unwrap();
    let reader = engine.reader();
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

fn bad_mask_requests_fail_as_they_would(engine: Engine) {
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
    let (counted, count) = engine.reader().measure(requests);
    assert_eq!(counted, requests());
    assert!(value(count) > 0 && counted[0] == Some(Some(libc::EFAULT)));
}

fn a_pending_signal_arrives_when_it_is_unblocked(engine: Engine) {
    swap_handler(libc::SIGUSR1, Some(noting()));
    let (seen, count) = engine.reader().measure(|| {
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

fn a_timers_handler_keeps_running_and_is_not_counted(engine: Engine) {
    let reader = engine.reader();
    let rounds = engine.either(300, 30_000);
    let work = || {
        for _ in 0..rounds {
            spin(10);
            std::thread::yield_now();
        }
    };
    let quiet = value(reader.measure(work).1);
    swap_handler(libc::SIGALRM, Some(noting()));
    start_timer(200);
    let mut most_signals = 0;
    while most_signals <= 5 {
        let before = HANDLED.load(SeqCst);
        assert_eq!(value(reader.measure(work).1), quiet);
        most_signals = most_signals.max(HANDLED.load(SeqCst) - before);
    }
    start_timer(0);
}

fn a_signal_interrupts_a_blocking_call(engine: Engine) {
    let reader = engine.reader();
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

fn a_handler_may_measure(engine: Engine) {
    extern "C" fn measure(_: c_int) {
        let reader = ENGINE.wait().reader();
        HANDLED.store(reader.measure(nops::<12>).1.value().unwrap_or(0), SeqCst);
    }
    ENGINE.set(engine).unwrap();
    let reader = engine.reader();
    let work = || raise(Signal::SIGUSR1).unwrap();
    swap_handler(libc::SIGUSR1, Some(noting()));
    let plain = value(reader.measure(work).1);
    swap_handler(libc::SIGUSR1, Some(measure as *const () as usize));
    assert_eq!(
        (value(reader.measure(work).1), HANDLED.load(SeqCst)),
        (plain, 12)
    );
}

fn a_region_may_take_over_sigtrap(engine: Engine) {
    let reader = engine.reader();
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
            [engine.once_sigtrap_is_taken(); 2]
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

fn the_programs_sigtrap_handler_gets_its_own_traps(engine: Engine) {
    swap_handler(libc::SIGTRAP, Some(noting()));
    let reader = engine.reader();
    assert_healthy(&reader);
    assert_eq!(
        (swap_handler(libc::SIGTRAP, None), HANDLED.load(SeqCst)),
        (noting(), 0)
    );
    let traps = [breakpoint, || raise(Signal::SIGTRAP).unwrap()];
    let at_breakpoint = engine.either(Missing::TrapTaken, Missing::Untranslatable);
    assert_eq!(
        traps.map(|trap| reader.measure(trap).1.missing()),
        [Some(at_breakpoint), engine.once_sigtrap_is_taken()]
    );
    assert_eq!(HANDLED.load(SeqCst), 2);
    assert_healthy(&reader);
}

fn an_unhandled_breakpoint_still_ends_the_process(engine: Engine) {
    let mut status = 0;
    // SAFETY: this process has one thread, and the child never returns. It leaves no core file.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            engine.reader().measure(breakpoint);
            libc::_exit(0);
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(
        std::process::ExitStatus::from_raw(status).signal(),
        Some(libc::SIGTRAP)
    );
}

fn a_handler_on_a_small_stack_survives(engine: Engine) {
    thread_local!(static READER: pmcount::Reader = ENGINE.wait().reader());
    extern "C" fn measure(_: c_int) {
        let count = READER.with(|reader| reader.measure(nops::<12>).1);
        HANDLED.store(
            count.value().map_or(1, |value| (value == 12).into()),
            SeqCst,
        );
    }
    ENGINE.set(engine).unwrap();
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

fn a_blocked_sigtrap_stays_pending(engine: Engine) {
    swap_handler(libc::SIGTRAP, Some(noting()));
    let trap = SigSet::from(Signal::SIGTRAP);
    let ((), count) = engine.reader().measure(|| {
        trap.thread_block().unwrap();
        raise(Signal::SIGTRAP).unwrap();
    });
    assert_eq!(
        (count.missing(), HANDLED.load(SeqCst)),
        (engine.once_sigtrap_is_taken(), 0)
    );
    trap.thread_unblock().unwrap();
    assert_eq!(HANDLED.load(SeqCst), 1);
}

fn a_jump_to_nowhere_reaches_the_programs_handler(engine: Engine) {
    extern "C" fn pass(_: c_int) {
        // SAFETY: takes no pointer.
        unsafe { libc::_exit(0) }
    }
    swap_handler(libc::SIGSEGV, Some(pass as *const () as usize));
    // SAFETY: the jump faults, and the handler ends the process.
    engine
        .reader()
        .measure(|| unsafe { std::arch::asm!("jmp {}", in(reg) 0x2000_usize) });
    unreachable!("the jump did not fault");
}
