//! A signal at every instruction of the cache, the look-up and the trap.

use std::arch::asm;
use std::cell::Cell;
use std::ffi::c_int;
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use pmcount::Reader;
use support::{Test, tests};

use crate::code::{Code, chain, routine};
use crate::engine::{assert_healthy, translator};
use crate::handlers::{HANDLED, handle, register, start_timer};

pub fn tests() -> Vec<Test> {
    tests![
        a_signal_may_arrive_at_every_instruction: Translator,
        a_handler_may_measure_at_every_instruction: Translator,
        a_handler_may_read_at_every_instruction: Translator,
        a_fast_timer_changes_no_count: Translator,
        a_timers_handler_may_measure_new_code: Translator,
        a_restarted_syscall_is_counted_once: Translator,
    ]
}

const TRAP_FLAG: i64 = 0x100;

/// The work of starting a region varies, so it is left out of these.
static TRAPS_IN_WORKLOAD: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static READER: Reader = translator();
    static HANDLERS_CODE: Cell<Code> = const { Cell::new(Code(0)) };
    static IS_TRAPPING: Cell<bool> = const { Cell::new(false) };
}

/// Has a loop, calls, returns, indirect jumps, live flags and data in the red zone.
/// Returns 7 a turn, in 15 instructions a turn and 2 more.
#[inline(never)]
pub fn workload() -> &'static [u8] {
    routine!(
        "xor eax, eax",
        "2: mov qword ptr [rsp - 128], 5",
        "stc",
        "call 5f",
        "lea rdx, [rip + 3f]",
        "jmp rdx",
        "3: adc rax, [rsp - 128]",
        "mov ecx, 2",
        "4: dec ecx",
        "jnz 4b",
        "dec rdi",
        "jnz 2b",
        "ret",
        "5: lea rax, [rax + 1]",
        "ret",
    )
}

fn assert_workload(code: Code, counted: (u64, u64), turns: u64) {
    assert_eq!(counted, (7 * turns, 15 * turns + 2), "{code:?}");
}

/// Runs `work` with the trap flag set, and says how many traps there were.
pub fn trapping<T>(work: impl FnOnce() -> T) -> (T, u64) {
    HANDLED.store(0, SeqCst);
    IS_TRAPPING.set(true);
    // SAFETY: the test has a SIGTRAP handler, which clears the flag again.
    unsafe { asm!("pushfq", "or qword ptr [rsp], {}", "popfq", const TRAP_FLAG) };
    let result = black_box(work());
    IS_TRAPPING.set(false);
    // SAFETY: does nothing, but is followed by the last trap.
    unsafe { asm!("nop", "nop") };
    (result, HANDLED.load(SeqCst))
}

pub extern "C" fn note(_: c_int, _: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    HANDLED.fetch_add(1, SeqCst);
    let offset = (*register(context, libc::REG_RIP) as usize).wrapping_sub(HANDLERS_CODE.get().0);
    TRAPS_IN_WORKLOAD.fetch_add((offset < workload().len()).into(), SeqCst);
    if !IS_TRAPPING.get() {
        *register(context, libc::REG_EFL) &= !TRAP_FLAG;
    }
}

/// Measures the same code as the region that it interrupts, with the same reader.
extern "C" fn measure(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let code = HANDLERS_CODE.get();
    assert_workload(code, READER.with(|reader| code.count(reader, 2)), 2);
    note(signal, info, context);
}

fn at_every_instruction() {
    for code in Code::in_each_mode(workload()) {
        HANDLERS_CODE.set(code);
        READER.with(|reader| {
            let [cold, warm, longer] = [3, 3, 13].map(|turns| {
                let (counted, _) = trapping(|| code.count(reader, turns));
                assert_workload(code, counted, turns);
                TRAPS_IN_WORKLOAD.swap(0, SeqCst)
            });
            assert!(
                longer >= warm + 150,
                "the cache was not trapped: {warm}, {longer}"
            );
            // One request may copy all of it, and the way there takes more instructions than this.
            assert!(
                cold > warm + 15,
                "the way to the dispatcher was not trapped: {cold}, {warm}"
            );
            assert_healthy(reader);
        });
    }
}

fn a_signal_may_arrive_at_every_instruction() {
    handle(libc::SIGTRAP, note);
    at_every_instruction();
}

fn a_handler_may_measure_at_every_instruction() {
    handle(libc::SIGTRAP, measure);
    READER.with(|reader| {
        // The handler would warm the code before a region could, so each has some of its own.
        let (ours, theirs) = (Code::copy_of(workload()), Code::in_text(workload()));
        for (code, handlers) in [(theirs, ours), (ours, ours)] {
            HANDLERS_CODE.set(handlers);
            let (counted, traps) = trapping(|| code.count(reader, 5));
            assert_workload(code, counted, 5);
            assert!(traps > counted.1);
        }
    });
}

fn a_handler_may_read_at_every_instruction() {
    static VALUES: AtomicU64 = AtomicU64::new(0);
    extern "C" fn read(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
        let count = READER.with(|reader| {
            let start = reader.read();
            reader.read().since(start)
        });
        VALUES.fetch_add(count.value().is_some().into(), SeqCst);
        note(signal, info, context);
    }
    READER.with(assert_healthy);
    handle(libc::SIGTRAP, read);
    at_every_instruction();
    assert_eq!(
        VALUES.load(SeqCst),
        0,
        "a handler runs natively, so it has nothing to read"
    );
}

/// Runs new code and a hot loop in turn, until the timer has struck often.
fn under_a_timer(microseconds: i64) {
    READER.with(|reader| {
        start_timer(microseconds);
        while HANDLED.load(SeqCst) < 1000 {
            assert_eq!(chain(300).count(reader, 0), (300, 602));
            for code in Code::in_each_mode(workload()) {
                assert_workload(code, code.count(reader, 100_000), 100_000);
            }
        }
        start_timer(0);
    });
}

fn a_fast_timer_changes_no_count() {
    handle(libc::SIGALRM, note);
    under_a_timer(50);
}

fn a_timers_handler_may_measure_new_code() {
    extern "C" fn measure_new(
        signal: c_int,
        info: &libc::siginfo_t,
        context: &mut libc::ucontext_t,
    ) {
        // A handler that always outlasted the timer's period would starve the program.
        if HANDLED.load(SeqCst).is_multiple_of(10) {
            let code = Code::copy_of(workload());
            assert_workload(code, READER.with(|reader| code.count(reader, 2)), 2);
        }
        note(signal, info, context);
    }
    handle(libc::SIGALRM, measure_new);
    under_a_timer(100);
}

fn a_restarted_syscall_is_counted_once() {
    static WRITER: AtomicU64 = AtomicU64::new(0);
    extern "C" fn feed(_: c_int, _: &libc::siginfo_t, _: &mut libc::ucontext_t) {
        if HANDLED.fetch_add(1, SeqCst) % 20 == 19 {
            // SAFETY: the byte is readable.
            unsafe { libc::write(WRITER.load(SeqCst) as c_int, c"x".as_ptr().cast(), 1) };
        }
    }
    let (source, sink) = std::io::pipe().unwrap();
    WRITER.store(sink.as_raw_fd() as u64, SeqCst);
    handle(libc::SIGALRM, feed);
    start_timer(500);
    let reads_a_byte = routine!(
        "lea rsi, [rsp - 8]",
        "mov edx, 1",
        "xor eax, eax",
        "syscall",
        "ret"
    );
    for code in Code::in_each_mode(reads_a_byte) {
        assert_eq!(code.count(&translator(), source.as_raw_fd() as u64), (1, 5));
    }
    start_timer(0);
}
