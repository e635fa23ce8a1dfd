//! What the program owns stays as it left it, while the dispatcher translates in between.

use std::io;

use support::value;
use support::{Test, tests};

use crate::code::{Code, PAGE, RW, chain, routine};
use crate::compared::machine::assert_same_as_native;
use crate::engine::{assert_transparent, translator};

pub fn tests() -> Vec<Test> {
    tests![
        the_red_zone_survives_every_kind_of_edge: Translator,
        a_stack_may_have_no_room_at_all: Translator,
        a_thread_with_the_smallest_stack_can_measure: Translator,
        flags_and_vector_state_survive_every_kind_of_edge: Translator + Xsave,
        instructions_that_may_leave_the_flags_alone_keep_them_live: Translator + Xsave,
        the_direction_flag_holds_in_the_program_only: Translator,
        errno_survives_translation: Translator,
        a_syscall_leaves_the_original_address_and_the_flags: Translator + Xsave,
    ]
}

fn the_red_zone_survives_every_kind_of_edge() {
    let sum_of_the_zone = routine!(
        "mov ecx, 16",
        "2: mov [rsp + 8 * rcx - 136], rcx",
        "loop 2b",
        "jmp 3f",
        "3: lea rax, [rip + 4f]",
        "jmp rax",
        "4: mov eax, 110",
        "syscall",
        "mov rax, [rip + 4b]",
        "test eax, eax",
        "jz 5f",
        "5: adc eax, 0",
        "xor eax, eax",
        "mov ecx, 16",
        "6: add rax, [rsp + 8 * rcx - 136]",
        "dec ecx",
        "jnz 6b",
        "ret",
    );
    for code in Code::in_each_mode(sum_of_the_zone) {
        assert_transparent(136, || code.call(0));
    }
}

fn a_stack_may_have_no_room_at_all() {
    let on_the_given_stack = routine!(
        "xchg rsp, rdi",
        "mov eax, 110",
        "syscall",
        "mov ecx, 9",
        "xor eax, eax",
        "2: call 4f",
        "loop 2b",
        "lea rdx, [rip + 3f]",
        "jmp rdx",
        "3: mov rsp, rdi",
        "ret",
        "4: mov rdx, [rip + 4b]",
        "inc eax",
        "jnz 5f",
        "5: ret",
    );
    let guard = Code::map(2 * PAGE, libc::PROT_NONE);
    guard.at(PAGE).protect(PAGE, RW);
    let room_for_one_call = guard.at(PAGE + 8).0 as u64;
    for code in Code::in_each_mode(on_the_given_stack) {
        assert_eq!(code.count(&translator(), room_for_one_call), (9, 63));
    }
}

fn a_thread_with_the_smallest_stack_can_measure() {
    let code = chain(50);
    let thread = std::thread::Builder::new().stack_size(libc::PTHREAD_STACK_MIN);
    let counted = thread.spawn(move || code.count(&translator(), 0)).unwrap();
    assert_eq!(counted.join().unwrap(), (50, 102));
}

fn flags_and_vector_state_survive_every_kind_of_edge() {
    let edges = routine!(
        "jmp 2f",
        "2: jo 2f",
        "2: js 2f",
        "2: jrcxz 2f",
        "2: call 5f",
        "lea rax, [rip + 3f]",
        "jmp rax",
        "3: lea rax, [rip + 5f]",
        "call rax",
        "mov ecx, 3",
        "4: loop 4b",
        ".rept 300",
        "nop",
        ".endr",
        "5: ret",
    );
    for code in Code::in_each_mode(edges) {
        assert_same_as_native(code, 0..40);
    }
}

fn instructions_that_may_leave_the_flags_alone_keep_them_live() {
    let routines = [
        routine!("mov ecx, 0", "jmp 2f", "2: shl rax, cl", "ret"),
        routine!(
            "mov ecx, 64",
            "jmp 2f",
            "2: sar rax, cl",
            "shld rdx, rax, cl",
            "ret"
        ),
        routine!("jmp 2f", "2: shl eax, 32", "shr rax, 0", "ret"),
        routine!("mov ecx, 0", "jmp 2f", "2: repe cmpsb", "ret"),
        routine!("mov ecx, 0", "jmp 2f", "2: repne scasb", "ret"),
        routine!("jmp 2f", "2: inc rax", "jmp 3f", "3: adc rdx, 0", "ret"),
        routine!("jmp 2f", "2: rol rax, 1", "stc", "ret"),
        routine!("jmp 2f", "2: sahf", "ret"),
        routine!("jmp 2f", "2: bt rax, 3", "setz dl", "xor eax, eax", "ret"),
        routine!("jmp 2f", "2: jrcxz 3f", "ret", "3: xor eax, eax", "ret"),
        routine!("mov ecx, 9", "2: adc rax, rdx", "dec ecx", "jnz 2b", "ret"),
        routine!(
            "mov ecx, 9",
            "2: cmovo rax, rdx",
            "lea rdx, [rdx + rax]",
            "cmp rdx, rsi",
            "loop 2b",
            "ret"
        ),
    ];
    for code in routines.into_iter().flat_map(Code::in_each_mode) {
        assert_same_as_native(code, 0..12);
    }
}

fn the_direction_flag_holds_in_the_program_only() {
    let step_of_lodsb = routine!(
        "std",
        ".rept 20",
        "jmp 2f",
        "2: mov rdx, 0x1122334455667788",
        ".endr",
        "mov rsi, rsp",
        "lodsb",
        "cld",
        "mov rax, rsp",
        "sub rax, rsi",
        "ret",
    );
    for code in Code::in_each_mode(step_of_lodsb) {
        assert_transparent(1, || code.call(0));
    }
}

fn errno_survives_translation() {
    let (reader, code) = (translator(), chain(5_000));
    // SAFETY: the location is this thread's.
    let set_errno = |errno| unsafe { *libc::__errno_location() = errno };
    let errno = || io::Error::last_os_error().raw_os_error().unwrap();
    set_errno(libc::EDOM);
    let (inside, count) = reader.measure(|| {
        let at_first = errno();
        set_errno(libc::ENOTTY);
        code.call(0);
        (at_first, errno())
    });
    assert_eq!(
        (inside, errno()),
        ((libc::EDOM, libc::ENOTTY), libc::ENOTTY)
    );
    value(count);
}

fn a_syscall_leaves_the_original_address_and_the_flags() {
    let routines = [
        routine!("mov eax, 110", "syscall", "ret"),
        routine!("mov eax, 9999", "syscall", "ret"),
        // The translator watches these: mprotect, munmap, mmap, mremap and clone. Each call fails.
        routine!("mov eax, 10", "mov edi, 1", "syscall", "ret"),
        routine!("mov eax, 11", "mov edi, 1", "syscall", "ret"),
        routine!("mov eax, 9", "mov esi, 0", "syscall", "ret"),
        routine!("mov eax, 25", "mov edi, 1", "syscall", "ret"),
        routine!("mov eax, 56", "mov edi, 0x10000", "syscall", "ret"),
    ];
    for code in routines.into_iter().flat_map(Code::in_each_mode) {
        assert_same_as_native(code, 0..8);
    }
}
