//! What a signal handler sees of a region: the program's own addresses and registers.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr, thread};

use support::{Test, tests};

use super::interruption::{note, trapping, workload};
use crate::code::{Code, routine};
use crate::engine::{probing_translator, translator};
use crate::handlers::{HANDLED, handle, register, swap_handler};

pub fn tests() -> Vec<Test> {
    tests![
        a_fault_shows_the_programs_address_and_registers: Translator,
        a_handler_that_a_region_installs_is_shown_the_same: Translator,
        so_is_one_that_another_thread_installs_meanwhile: Translator,
        a_signal_at_any_instruction_shows_a_state_that_the_program_has: Translator,
        a_handler_may_change_a_register_at_any_instruction: Translator,
        the_program_finds_its_own_handler_in_a_region_and_after_it: Translator,
        a_handler_may_pass_its_signal_on_to_the_one_that_it_replaced: Translator,
        a_thread_that_is_cancelled_while_it_waits_is_unwound: Translator,
        a_thread_that_is_cancelled_while_it_computes_is_unwound: Translator,
        the_alignment_check_may_be_on: Translator,
    ]
}

const STATUS_FLAGS: i64 = 0x8d5;
/// The general registers and `rip` come before the flags.
type State = [i64; libc::REG_EFL as usize + 1];

static STATES: Mutex<Vec<State>> = Mutex::new(Vec::new());

/// Keeps the context, with the stack pointer counted from `rbp`.
fn keep(context: &libc::ucontext_t) {
    let mut state: State = *context.uc_mcontext.gregs.first_chunk().unwrap();
    state[libc::REG_RSP as usize] -= mem::take(&mut state[libc::REG_RBP as usize]);
    state[libc::REG_EFL as usize] &= STATUS_FLAGS;
    STATES.lock().unwrap().push(state);
}

fn take_states() -> Vec<State> {
    mem::replace(&mut STATES.lock().unwrap(), Vec::with_capacity(10_000))
}

/// Gives every register a value, and calls the routine in `rdi` with the carry flag set.
fn in_a_known_state() -> Code {
    Code::in_text(routine!(
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push rax",
        "mov rbp, rsp",
        "mov rbx, rdi",
        "xor eax, eax",
        ".irp name, ecx, edx, esi, r8d, r9d, r10d, r11d, r12d, r13d, r14d, r15d",
        "lea \\name, [rax + 1]",
        "mov eax, \\name",
        ".endr",
        "mov edi, 3",
        "stc",
        "call rbx",
        "mov rsp, rbp",
        "pop rcx; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "ret",
    ))
}

/// Keeps the state at a fault, and returns from the routine, which has pushed nothing.
extern "C" fn keep_and_return(_: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    if info.si_signo == libc::SIGFPE {
        // SAFETY: a SIGFPE has an address.
        let address = unsafe { info.si_addr() } as i64;
        assert_eq!(address, *register(context, libc::REG_RIP));
    }
    keep(context);
    *register(context, libc::REG_RIP) = routine!("ret").as_ptr() as i64;
}

fn faulting_routines() -> impl Iterator<Item = (Code, u64)> {
    // Each comes with the number of its instructions that run.
    let routines = [
        (routine!("inc rcx", "cmp eax, [rdi]", "ret"), 1),
        (
            routine!("inc r11", "mov eax, [rdi]", "xor eax, eax", "ret"),
            1,
        ),
        (routine!("xor ecx, ecx", "div ecx", "ret"), 1),
        (routine!("jmp [rdi]"), 0),
        (routine!("mov r11, rdi", "call [r11]", "ret"), 1),
        (routine!("mov rsi, [rip + 0x7ff00000]", "ret"), 0),
        (routine!("add [rip + 0x7ff00000], rsi", "ret"), 0),
    ];
    let in_text = routines.map(|(bytes, runs)| (Code::in_text(bytes), runs));
    // Only in the program's text is nothing mapped that far on.
    let copies = routines[..5]
        .iter()
        .map(|&(bytes, runs)| (Code::copy_of(bytes), runs));
    Vec::from_iter(copies).into_iter().chain(in_text)
}

fn a_fault_shows_the_programs_address_and_registers() {
    handle(libc::SIGSEGV, keep_and_return);
    handle(libc::SIGFPE, keep_and_return);
    let (reader, caller) = (translator(), in_a_known_state());
    let calling = caller.count(&reader, routine!("ret").as_ptr() as u64).1;
    for (code, runs) in faulting_routines() {
        take_states();
        caller.call(code.0 as u64);
        let native = take_states();
        assert_eq!(native.len(), 1);
        for _ in 0..2 {
            assert_eq!(caller.count(&reader, code.0 as u64).1, calling + runs);
            assert_eq!(take_states(), native, "{code:?}");
        }
    }
}

fn a_handler_that_a_region_installs_is_shown_the_same() {
    let (code, _) = faulting_routines().next().unwrap();
    let caller = in_a_known_state();
    let (_, count) = translator().measure(|| {
        handle(libc::SIGSEGV, keep_and_return);
        caller.call(code.0 as u64)
    });
    let translated = take_states();
    caller.call(code.0 as u64);
    assert_eq!((translated.len(), count.missing()), (1, None));
    assert_eq!(translated, take_states());
}

fn so_is_one_that_another_thread_installs_meanwhile() {
    static STEP: AtomicUsize = AtomicUsize::new(0);
    let wait_for = |step| {
        while STEP.load(SeqCst) != step {
            std::hint::spin_loop();
        }
    };
    let (code, _) = faulting_routines().next().unwrap();
    let caller = in_a_known_state();
    thread::spawn(move || {
        wait_for(1);
        handle(libc::SIGSEGV, keep_and_return);
        STEP.store(2, SeqCst);
    });
    let (_, count) = translator().measure(|| {
        STEP.store(1, SeqCst);
        wait_for(2);
        caller.call(code.0 as u64)
    });
    let translated = take_states();
    caller.call(code.0 as u64);
    assert_eq!((translated.len(), count.missing()), (1, None));
    assert_eq!(translated, take_states());
}

static WATCHED_CODE: AtomicUsize = AtomicUsize::new(0);

fn is_in_watched_code(context: &mut libc::ucontext_t) -> bool {
    let offset =
        (*register(context, libc::REG_RIP) as usize).wrapping_sub(WATCHED_CODE.load(SeqCst));
    offset < workload().len()
}

fn a_signal_at_any_instruction_shows_a_state_that_the_program_has() {
    extern "C" fn keep_each(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
        if is_in_watched_code(context) {
            keep(context);
        }
        note(signal, info, context);
    }
    // Flags that are about to be overwritten may be the translator's.
    let distinct_states = || {
        let mut states = take_states();
        states
            .iter_mut()
            .for_each(|it| it[libc::REG_EFL as usize] = 0);
        states.dedup();
        states
    };
    handle(libc::SIGTRAP, keep_each);
    let (reader, probing, caller) = (translator(), probing_translator(), in_a_known_state());
    for code in Code::in_each_mode(workload()) {
        WATCHED_CODE.store(code.0, SeqCst);
        take_states();
        trapping(|| caller.call(code.0 as u64));
        let native = distinct_states();
        assert_eq!(native.len(), 3 * 15 + 2);
        for _ in 0..2 {
            trapping(|| caller.count(&reader, code.0 as u64));
            assert_eq!(distinct_states(), native);
        }
        for _ in 0..2 {
            probing.measure(|| trapping(|| caller.call(code.0 as u64)));
            assert_eq!(distinct_states(), native);
        }
    }
}

fn a_handler_may_change_a_register_at_any_instruction() {
    static TRAPS_LEFT: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn change(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
        if is_in_watched_code(context) && TRAPS_LEFT.fetch_sub(1, SeqCst) == 0 {
            *register(context, libc::REG_R9) += 1;
        }
        note(signal, info, context);
    }
    handle(libc::SIGTRAP, change);
    let reader = translator();
    for code in Code::in_each_mode(workload()) {
        WATCHED_CODE.store(code.0, SeqCst);
        for traps in 0..40 {
            TRAPS_LEFT.store(traps, SeqCst);
            assert_eq!(trapping(|| code.count(&reader, 1)).0, (7, 17), "{traps}");
        }
        for traps in [0, 3, 9] {
            TRAPS_LEFT.store(traps, SeqCst);
            let work = || trapping(|| code.call(1));
            let by_function = reader.measure_functions(work).1.unwrap();
            assert_eq!(Some(by_function.total()), reader.measure(work).1.value());
        }
    }
}

fn the_program_finds_its_own_handler_in_a_region_and_after_it() {
    handle(libc::SIGSEGV, keep_and_return);
    let inside = translator().measure(|| swap_handler(libc::SIGSEGV, None)).0;
    let after = swap_handler(libc::SIGSEGV, None);
    assert_eq!([inside, after], [keep_and_return as *const () as usize; 2]);
}

fn a_handler_may_pass_its_signal_on_to_the_one_that_it_replaced() {
    static REPLACED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn pass_on(signal: c_int) {
        HANDLED.fetch_add(10, SeqCst);
        // SAFETY: it is the address of a handler, which takes no context.
        unsafe { mem::transmute::<usize, extern "C" fn(c_int)>(REPLACED.load(SeqCst))(signal) };
    }
    swap_handler(libc::SIGUSR1, Some(crate::handlers::noting()));
    let reader = translator();
    // A thread that is in no region is told of the wrapper.
    let replace = || swap_handler(libc::SIGUSR1, Some(pass_on as *const () as usize));
    REPLACED.store(
        reader.measure(|| thread::spawn(replace).join()).0.unwrap(),
        SeqCst,
    );
    // SAFETY: the signal has a handler.
    let raise = || unsafe { libc::raise(libc::SIGUSR1) };
    assert_eq!(reader.measure(raise).1.missing(), None);
    raise();
    assert_eq!(HANDLED.load(SeqCst), 22);
}

static IS_IN_REGION: AtomicBool = AtomicBool::new(false);
static IS_UNWOUND: AtomicBool = AtomicBool::new(false);

unsafe extern "C-unwind" {
    fn pause() -> c_int;
    fn pthread_setcanceltype(kind: c_int, old: *mut c_int) -> c_int;
}

/// Cancels a thread whose region has called `work`, which never returns.
fn assert_unwinds(work: extern "C-unwind" fn()) {
    struct Cleanup;
    impl Drop for Cleanup {
        fn drop(&mut self) {
            IS_UNWOUND.store(true, SeqCst);
        }
    }
    extern "C-unwind" fn start(work: *mut c_void) -> *mut c_void {
        translator().measure(|| {
            let _cleanup = Cleanup;
            // SAFETY: it is the function given below.
            unsafe { mem::transmute::<*mut c_void, extern "C-unwind" fn()>(work)() };
        });
        ptr::null_mut()
    }
    // SAFETY: `start` takes its argument as it is given, and the thread is joined once.
    unsafe {
        let mut thread = mem::zeroed();
        let start =
            mem::transmute::<*const (), extern "C" fn(*mut c_void) -> *mut c_void>(start as _);
        assert_eq!(
            libc::pthread_create(&mut thread, ptr::null(), start, work as _),
            0
        );
        while !IS_IN_REGION.load(SeqCst) {
            thread::yield_now();
        }
        thread::sleep(std::time::Duration::from_millis(50));
        assert_eq!(libc::pthread_cancel(thread), 0);
        assert_eq!(libc::pthread_join(thread, ptr::null_mut()), 0);
    }
    assert!(IS_UNWOUND.load(SeqCst));
}

fn a_thread_that_is_cancelled_while_it_waits_is_unwound() {
    extern "C-unwind" fn wait() {
        IS_IN_REGION.store(true, SeqCst);
        // SAFETY: it takes nothing.
        unsafe { pause() };
    }
    assert_unwinds(wait);
}

fn a_thread_that_is_cancelled_while_it_computes_is_unwound() {
    extern "C-unwind" fn compute() {
        const ASYNCHRONOUS: c_int = 1;
        // SAFETY: the loop below may be left at any instruction.
        unsafe { pthread_setcanceltype(ASYNCHRONOUS, ptr::null_mut()) };
        loop {
            IS_IN_REGION.store(true, SeqCst);
        }
    }
    assert_unwinds(compute);
}

fn the_alignment_check_may_be_on() {
    let sets_the_flag = routine!(
        "pushfq",
        "pushfq",
        "or dword ptr [rsp], 0x40000",
        "popfq",
        "test edi, edi",
        "jne 2f",
        ".fill 9, 1, 0x90",
        "2: call 3f",
        "popfq",
        "mov eax, 1",
        "3: ret",
    );
    for code in Code::in_each_mode(sets_the_flag) {
        assert_eq!(
            [0, 1].map(|it| code.count(&translator(), it)),
            [(1, 20), (1, 11)]
        );
    }
}
