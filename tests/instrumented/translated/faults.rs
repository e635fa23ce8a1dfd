//! Code that faults or cannot be read, and handlers that do not simply return.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use pmcount::Missing;
use support::{Test, tests};

use crate::code::{Code, PAGE, RW, RX, routine, version};
use crate::engine::{assert_healthy, translator};
use crate::handlers::{HANDLED, handle, register, return_the_signal};

pub fn tests() -> Vec<Test> {
    tests![
        undecodable_bytes_raise_their_own_signal: Translator,
        a_trap_that_a_handler_resumes_from_is_counted_through: Translator,
        bytes_that_are_never_reached_do_not_matter: Translator,
        memory_that_is_not_executable_faults: Translator,
        code_withdrawn_inside_a_region_faults: Translator,
        code_withdrawn_between_regions_faults: Translator,
        text_that_is_never_reached_may_be_unreadable: Translator,
        code_may_end_with_its_mapping: Translator,
        an_instruction_cut_by_its_mappings_end_faults: Translator,
        execute_only_code_runs_natively: Translator + ProtectionKeys,
        code_that_becomes_execute_only_runs_natively: Translator + ProtectionKeys,
        a_handler_may_mend_a_page_and_resume: Translator,
        a_handler_may_move_the_instruction_pointer: Translator,
        a_handler_may_leave_by_siglongjmp: Translator,
    ]
}

/// Checks that the routine ends as it does natively, in `signal`, and says why it has no count.
#[track_caller]
fn assert_raises(code: Code, signal: c_int, reasons: &[Missing]) {
    handle(signal, return_the_signal);
    let reader = translator();
    assert_eq!(code.call(0), signal as u64, "natively");
    for _ in 0..2 {
        let (result, count) = code.measure(&reader, 0);
        assert_eq!(result, signal as u64);
        assert!(
            count
                .missing()
                .is_some_and(|reason| reasons.contains(&reason)),
            "{count:?}"
        );
    }
    assert_healthy(&reader);
}

fn undecodable_bytes_raise_their_own_signal() {
    let routines = [
        (routine!("nop", ".byte 0x06", "ret"), libc::SIGILL),
        (routine!(".byte 0xf0, 0x90", "ret"), libc::SIGILL),
        (routine!(".fill 15, 1, 0x66", "nop", "ret"), libc::SIGSEGV),
        (routine!("nop", "int3", "ret"), libc::SIGTRAP),
    ];
    for (bytes, signal) in routines {
        for code in Code::in_each_mode(bytes) {
            assert_raises(code, signal, &[Missing::Untranslatable]);
        }
    }
}

fn a_trap_that_a_handler_resumes_from_is_counted_through() {
    handle(libc::SIGILL, return_the_signal);
    for code in Code::in_each_mode(routine!("nop", "ud2", "nop", "nop", "ret")) {
        // The first `nop` runs, and the handler's `ret`.
        assert_eq!(code.count(&translator(), 0), (libc::SIGILL as u64, 2));
    }
}

fn bytes_that_are_never_reached_do_not_matter() {
    let passes_by = routine!(
        "xor eax, eax",
        "jnz 2f",
        "jnz 2f + 0x40000000",
        "jz 3f",
        "2: .byte 0x06",
        "3: ret",
        ".byte 0x06"
    );
    for code in Code::in_each_mode(passes_by) {
        assert_eq!(code.count(&translator(), 0), (0, 5));
    }
}

fn memory_that_is_not_executable_faults() {
    static CONSTANT: [u8; 40] = version(1);
    let (heap, stack) = (Box::new(version(1)), version(1));
    let data = [CONSTANT.as_ptr(), heap.as_ptr(), stack.as_ptr()].map(|bytes| Code(bytes as usize));
    for code in data
        .into_iter()
        .chain([Code::map(PAGE, libc::PROT_NONE), Code(0x2000)])
    {
        assert_raises(code, libc::SIGSEGV, &[Missing::UnreadableCode]);
    }
}

const WITHDRAWALS: [fn(Code); 3] = [
    |code| code.protect(PAGE, RW),
    |code| code.protect(PAGE, libc::PROT_NONE),
    |code| code.unmap(PAGE),
];

fn code_withdrawn_inside_a_region_faults() {
    handle(libc::SIGSEGV, return_the_signal);
    let reader = translator();
    for withdraw in WITHDRAWALS {
        let code = Code::copy_of(&version(1));
        let (results, count) = reader.measure(|| (code.call(0), withdraw(code), code.call(0)));
        assert_eq!(
            (results, count.value()),
            ((1, (), libc::SIGSEGV as u64), None)
        );
    }
    assert_healthy(&reader);
}

fn code_withdrawn_between_regions_faults() {
    handle(libc::SIGSEGV, return_the_signal);
    let reader = translator();
    for withdraw in WITHDRAWALS {
        let code = Code::copy_of(&version(1));
        for _ in 0..3 {
            assert_eq!(code.count(&reader, 0), (1, 3));
        }
        withdraw(code);
        let (result, count) = code.measure(&reader, 0);
        assert_eq!((result, count.value()), (libc::SIGSEGV as u64, None));
    }
}

/// The translator reads ahead, along branches that may never be taken.
fn text_that_is_never_reached_may_be_unreadable() {
    let code = Code::in_text(routine!(
        "xor eax, eax",
        "jnz 2f",
        "ret",
        ".fill 4096, 1, 0xcc",
        "2: .fill 4096, 1, 0xcc"
    ));
    let reader = translator();
    Code((code.0 + 9 + PAGE) & !(PAGE - 1)).protect(PAGE, libc::PROT_NONE);
    assert_eq!(code.count(&reader, 0), (0, 3));
}

/// Puts `bytes` so that `inside` of them lie in an executable page, and the rest in one with `beyond`.
fn at_a_pages_end(bytes: &[u8], inside: usize, beyond: c_int) -> Code {
    let pages = Code::map(2 * PAGE, RW);
    pages.at(PAGE - inside).write(bytes);
    pages.protect(PAGE, RX);
    pages.at(PAGE).protect(PAGE, beyond);
    pages.at(PAGE - inside)
}

fn code_may_end_with_its_mapping() {
    let (reader, bytes) = (translator(), routine!("mov eax, 7", "ret"));
    assert_eq!(
        at_a_pages_end(bytes, 6, libc::PROT_NONE).count(&reader, 0),
        (7, 2)
    );
    for inside in 1..6 {
        assert_eq!(
            at_a_pages_end(bytes, inside, RX | RW).count(&reader, 0),
            (7, 2)
        );
    }
}

fn an_instruction_cut_by_its_mappings_end_faults() {
    for beyond in [libc::PROT_NONE, RW] {
        for inside in [3, 6] {
            let code = at_a_pages_end(routine!("nop", "mov eax, 7", "ret"), inside, beyond);
            assert_raises(
                code,
                libc::SIGSEGV,
                &[Missing::UnreadableCode, Missing::Untranslatable],
            );
        }
    }
}

fn assert_runs_natively_once_execute_only(code: Code) {
    let reader = translator();
    code.protect(PAGE, libc::PROT_EXEC);
    let (result, count) = code.measure(&reader, 0);
    assert_eq!(
        (result, count.missing()),
        (4, Some(Missing::UnreadableCode))
    );
    assert_healthy(&reader);
}

fn execute_only_code_runs_natively() {
    assert_runs_natively_once_execute_only(Code::copy_of(&version(4)));
}

fn code_that_becomes_execute_only_runs_natively() {
    let code = Code::copy_of(&version(4));
    for _ in 0..3 {
        assert_eq!(code.count(&translator(), 0), (4, 6));
    }
    assert_runs_natively_once_execute_only(code);
}

fn a_handler_may_mend_a_page_and_resume() {
    extern "C" fn mend(_: c_int, info: &libc::siginfo_t, _: &mut libc::ucontext_t) {
        // SAFETY: a SIGSEGV has an address.
        Code(unsafe { info.si_addr() } as usize & !(PAGE - 1)).protect(PAGE, RW);
        HANDLED.fetch_add(1, SeqCst);
    }
    handle(libc::SIGSEGV, mend);
    let reader = translator();
    let touches_pages = routine!(
        "xor eax, eax",
        "stc",
        "mov byte ptr [rdi], 1",
        "adc eax, 0",
        "mov ecx, 3",
        "2: add rdi, 4096",
        "add eax, [rdi]",
        "inc eax",
        "dec ecx",
        "jnz 2b",
        "ret",
    );
    for code in Code::in_each_mode(touches_pages) {
        for _ in 0..2 {
            let pages = Code::map(4 * PAGE, libc::PROT_NONE);
            assert_eq!(code.count(&reader, pages.0 as u64), (4, 21));
            assert_eq!(HANDLED.swap(0, SeqCst), 4);
        }
    }
    let jumps_through_a_page = routine!("lea rax, [rip + 2f]", "jmp [rdi]", "2: mov eax, 5", "ret");
    for code in Code::in_each_mode(jumps_through_a_page) {
        let table = Code::map(PAGE, RW);
        table.write(&code.at(9).0.to_le_bytes());
        table.protect(PAGE, libc::PROT_NONE);
        assert_eq!(
            (code.count(&reader, table.0 as u64), HANDLED.swap(0, SeqCst)),
            ((5, 4), 1)
        );
    }
}

fn a_handler_may_move_the_instruction_pointer() {
    extern "C" fn recover(_: c_int, _: &libc::siginfo_t, context: &mut libc::ucontext_t) {
        *register(context, libc::REG_RIP) = *register(context, libc::REG_RSI);
    }
    handle(libc::SIGFPE, recover);
    let divides = routine!(
        "lea rsi, [rip + 2f]",
        "mov eax, 12",
        "xor edx, edx",
        "div rdi",
        "ret",
        "2: add eax, 87",
        "ret"
    );
    let reader = translator();
    for code in Code::in_each_mode(divides) {
        // The division that faults has not run.
        assert_eq!(code.count(&reader, 0), (99, 5));
        let by_function = reader.measure_functions(|| code.call(0)).1.unwrap();
        let total = reader.measure(|| code.call(0)).1;
        assert_eq!(Some(by_function.total()), total.value());
        assert_eq!(code.count(&reader, 4), (3, 5));
    }
}

fn a_handler_may_leave_by_siglongjmp() {
    static BUFFER: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" {
        #[cfg_attr(target_env = "gnu", link_name = "__sigsetjmp")]
        fn sigsetjmp(buffer: usize, saves_mask: c_int) -> c_int;
        fn siglongjmp(buffer: usize, result: c_int) -> !;
    }
    extern "C" fn leave(_: c_int, _: &libc::siginfo_t, _: &mut libc::ucontext_t) {
        // SAFETY: the buffer was filled by a frame that is still live, and none between has a destructor.
        unsafe { siglongjmp(BUFFER.load(SeqCst), 7) }
    }
    // Rust cannot call a function that returns twice.
    let guarded_fault = routine!(
        "push rax",
        "mov rax, [rdi]",
        "mov rdi, [rdi + 8]",
        "mov esi, 1",
        "call rax",
        "test eax, eax",
        "jnz 2f",
        "mov al, [rax]",
        "2: pop rcx",
        "ret",
    );
    BUFFER.store(Code::map(PAGE, RW).0, SeqCst);
    handle(libc::SIGSEGV, leave);
    let arguments = [sigsetjmp as *const () as usize, BUFFER.load(SeqCst)];
    let reader = translator();
    for code in Code::in_each_mode(guarded_fault) {
        // Often enough to run out of anything that an escape leaks.
        for _ in 0..300 {
            let (result, count) = code.measure(&reader, arguments.as_ptr() as u64);
            assert_eq!(
                (result as u32, count.missing()),
                (7, Some(Missing::Escaped))
            );
        }
        assert_healthy(&reader);
    }
}
