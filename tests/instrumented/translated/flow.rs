//! Each instruction that cannot be copied as it is, with its known counts.

use pmcount::{Counter, Missing};
use support::value;
use support::{Test, tests};

use crate::code::{ANONYMOUS, Code, PAGE, RW, RX, routine};
use crate::engine::{Engine, assert_healthy, branch_translator, translator};

pub fn tests() -> Vec<Test> {
    tests![
        jumps: Translator,
        every_condition_both_ways: Translator,
        loops_of_every_length: Translator,
        loop_and_jrcxz: Translator,
        calls_and_returns: Translator,
        calls_and_jumps_through_the_stack_pointer: Translator,
        calls_and_jumps_through_a_segment: Translator,
        a_call_may_be_followed_by_data: Translator,
        returns_may_go_elsewhere: Translator,
        return_addresses_may_share_their_low_bits: Translator,
        a_jump_may_land_inside_an_instruction: Translator,
        a_syscall_is_a_branch_and_a_repeat_is_not: Translator,
        one_indirect_jump_may_have_many_targets: Translator,
        rip_relative_operands_work_at_any_distance: Translator,
        a_transaction_commits_or_aborts: Translator + Rtm,
        far_branches_finish_natively: Translator,
    ]
}

/// Checks a routine's result, instructions and branches: cold and warm, and with each reader.
#[track_caller]
fn assert_code(code: Code, argument: u64, (result, instructions, branches): (u64, u64, u64)) {
    let (both, alone) = (branch_translator(), translator());
    let only_branches = Counter::builder("branches-translated:u").reader().unwrap();
    let together = |code: Code| {
        let (result, counts) = both.measure(|| code.call(argument));
        (result, value(counts[0]), value(counts[1]))
    };
    let together: &dyn Fn(Code) -> _ = std::hint::black_box(&together);
    let bare = together(Code::in_text(routine!("ret")));
    assert_eq!(
        code.count(&Engine::Stepped.reader(), argument),
        (result, instructions),
        "stepped"
    );
    for _ in 0..2 {
        assert_eq!(code.count(&alone, argument), (result, instructions));
        assert_eq!(code.count(&only_branches, argument), (result, branches));
        assert_eq!(
            together(code),
            (result, bare.1 - 1 + instructions, bare.2 - 1 + branches)
        );
    }
}

#[track_caller]
fn assert_routine(routine: &'static [u8], argument: u64, expected: (u64, u64, u64)) {
    for code in Code::in_each_mode(routine) {
        assert_code(code, argument, expected);
    }
}

fn jumps() {
    let short_and_near = routine!(
        "mov eax, 1",
        "jmp 2f",
        "ud2",
        "2: jmp 3f",
        ".fill 200, 1, 0xcc",
        "3: ret"
    );
    assert_routine(short_and_near, 0, (1, 4, 3));
    let with_prefixes = routine!(
        "lea rax, [rip + 2f]",
        "notrack jmp rax",
        "2: endbr64",
        "mov eax, 2",
        ".byte 0xf2",
        "jmp 3f",
        "3: .byte 0xf3",
        "ret"
    );
    assert_routine(with_prefixes, 0, (2, 6, 3));
}

fn every_condition_both_ways() {
    // Of each condition and its opposite, one is taken.
    let all = routine!(
        "xor eax, eax",
        "cmp rdi, 1",
        ".irp condition, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g",
        "j\\condition 2f",
        "lea eax, [rax + 1]",
        "2:",
        ".endr",
        "ret",
    );
    for argument in [0, 1, 2, 1 << 63, u64::MAX] {
        assert_routine(all, argument, (8, 27, 17));
    }
}

fn loops_of_every_length() {
    let tight = routine!(
        "xor eax, eax",
        "2: add rax, rdi",
        "dec rdi",
        "jnz 2b",
        "ret"
    );
    let with_two_exits = routine!(
        "xor eax, eax",
        "2: cmp rax, rdi",
        "je 3f",
        "inc rax",
        "jnz 2b",
        "3: ret"
    );
    for turns in 1..=20 {
        assert_routine(
            tight,
            turns,
            (turns * (turns + 1) / 2, 3 * turns + 2, turns + 1),
        );
        assert_routine(with_two_exits, turns, (turns, 4 * turns + 4, 2 * turns + 2));
    }
}

fn loop_and_jrcxz() {
    assert_routine(
        routine!(
            "mov rcx, rdi",
            "xor eax, eax",
            "2: inc eax",
            "loop 2b",
            "ret"
        ),
        5,
        (5, 13, 6),
    );
    let until_three = routine!(
        "mov rcx, rdi",
        "xor eax, eax",
        "2: inc eax",
        "cmp eax, 3",
        "loopne 2b",
        "ret"
    );
    assert_routine(until_three, 9, (3, 12, 4));
    assert_routine(until_three, 2, (2, 9, 3));
    let while_equal = routine!(
        "mov rcx, rdi",
        "xor eax, eax",
        "2: loope 2b",
        "mov rax, rcx",
        "ret"
    );
    assert_routine(while_equal, 4, (0, 8, 5));
    let on_ecx = routine!(
        "mov rcx, rdi",
        "xor eax, eax",
        "2: inc eax",
        ".byte 0x67",
        "loop 2b",
        "ret"
    );
    assert_routine(on_ecx, (1 << 32) + 2, (2, 7, 3));
    let zeros = routine!(
        "mov rcx, rdi",
        "xor eax, eax",
        "jrcxz 2f",
        "inc eax",
        "2: jecxz 3f",
        "inc eax",
        "3: ret"
    );
    for (argument, nonzero) in [(0, 0), (1 << 32, 1), (1, 2)] {
        assert_routine(zeros, argument, (nonzero, 5 + nonzero, 3));
    }
}

fn calls_and_returns() {
    let pops_its_arguments = routine!(
        "push 7",
        "push rdi",
        "call 2f",
        "ret",
        "2: mov rax, [rsp + 16]",
        "ret 16"
    );
    assert_routine(pops_its_arguments, 0, (7, 6, 3));
    let pops_a_lot = routine!(
        "sub rsp, 0x8008",
        "call 2f",
        "ret",
        "2: mov eax, 4",
        "ret 0x8008"
    );
    assert_routine(pops_a_lot, 0, (4, 5, 3));
    let recursive = routine!(
        "xor eax, eax",
        "2: dec rdi",
        "jz 3f",
        "call 2b",
        "3: inc eax",
        "ret"
    );
    assert_routine(recursive, 1500, (1500, 7500, 4499));
}

fn calls_and_jumps_through_the_stack_pointer() {
    let above = routine!(
        "lea rax, [rip + 2f]",
        "push rax",
        "call [rsp]",
        "pop rcx",
        "ret",
        "2: mov eax, 1",
        "ret"
    );
    assert_routine(above, 0, (1, 7, 3));
    let where_the_return_address_goes = routine!(
        "lea rax, [rip + 2f]",
        "mov [rsp - 8], rax",
        "call [rsp - 8]",
        "ret",
        "2: mov eax, 2",
        "ret"
    );
    assert_routine(where_the_return_address_goes, 0, (2, 6, 3));
    let indexed = routine!(
        "lea rax, [rip + 2f]",
        "mov [rsp - 16], rax",
        "mov ecx, 2",
        "jmp [rsp + 8 * rcx - 32]",
        "2: mov eax, ecx",
        "ret"
    );
    assert_routine(indexed, 0, (2, 6, 2));
}

fn calls_and_jumps_through_a_segment() {
    let through_fs = routine!(
        "lea rax, [rip + 2f]",
        "push rax",
        "mov rcx, rsp",
        "sub rcx, fs:[0]",
        "call fs:[rcx]",
        "pop rcx",
        "ret",
        "2: lea rax, [rip + 3f]",
        "mov fs:[rcx], rax",
        "jmp fs:[rcx]",
        "3: mov eax, 6",
        "ret",
    );
    assert_routine(through_fs, 0, (6, 12, 4));
}

fn a_call_may_be_followed_by_data() {
    let reads_it = routine!(
        "call 2f",
        ".quad 0x0606060606060606",
        "2: pop rax",
        "mov rax, [rax]",
        "ret"
    );
    assert_routine(reads_it, 0, (0x0606_0606_0606_0606, 4, 2));
    let returns_past_it = routine!(
        "call 2f",
        ".byte 6, 0xcc, 0x0f",
        "mov eax, 3",
        "ret",
        "2: add qword ptr [rsp], 3",
        "ret"
    );
    assert_routine(returns_past_it, 0, (3, 5, 3));
    let finds_itself = routine!(
        "call 2f",
        "2: pop rax",
        "lea rcx, [rip + 2b]",
        "sub rax, rcx",
        "ret"
    );
    assert_routine(finds_itself, 0, (0, 5, 2));
}

fn returns_may_go_elsewhere() {
    let retpoline = routine!(
        "lea rax, [rip + 4f]",
        "call 3f",
        "2: pause",
        "jmp 2b",
        "3: mov [rsp], rax",
        "ret",
        "4: mov eax, 8",
        "ret"
    );
    assert_routine(retpoline, 0, (8, 6, 3));
    let skips_a_frame = routine!(
        "call 2f",
        "mov eax, 9",
        "ret",
        "2: call 3f",
        "ud2",
        "3: pop rax",
        "ret"
    );
    assert_routine(skips_a_frame, 0, (9, 6, 4));
}

fn return_addresses_may_share_their_low_bits() {
    // The inner call ends 64 KiB after the outer one.
    let nested = routine!(
        "xor eax, eax",
        "call 3f",
        "2: add eax, 1",
        "ret",
        "3: .byte 0xe9",
        ".long 4f - . - 4",
        ".fill 0x10000 - 5 - (. - 2b), 1, 0xcc",
        "4: call 5f",
        "add eax, 2",
        "5: ret"
    );
    assert_routine(nested, 0, (3, 9, 6));
}

fn a_jump_may_land_inside_an_instruction() {
    let past_a_prefix = routine!(
        "push 0",
        "mov ecx, 2",
        "2: .byte 0xf0",
        "3: inc dword ptr [rsp]",
        "loop 3b",
        "pop rax",
        "ret"
    );
    assert_routine(past_a_prefix, 0, (2, 8, 3));
}

fn a_syscall_is_a_branch_and_a_repeat_is_not() {
    assert_routine(routine!("mov eax, 24", "syscall", "ret"), 0, (0, 3, 2));
    assert_routine(
        routine!("mov eax, 11", "syscall", "neg rax", "ret"),
        1,
        (libc::EINVAL as u64, 4, 2),
    );
    assert_routine(
        routine!(
            "lea rdi, [rsp - 64]",
            "mov ecx, 64",
            "xor eax, eax",
            "rep stosb",
            "ret"
        ),
        0,
        (0, 5, 1),
    );
}

fn one_indirect_jump_may_have_many_targets() {
    // The targets share their low bits, on which a look-up table is likely to be indexed.
    const TARGETS: u64 = 40;
    let dispatch = routine!(
        "xor eax, eax",
        "lea rdx, [rip + 2f]",
        "2: add rdx, 0x10000",
        "call rdx",
        "dec rdi",
        "jnz 2b",
        "ret",
    );
    let mut bytes = dispatch.to_vec();
    for target in 1..=TARGETS {
        bytes.resize(9 + 0x10000 * target as usize, 0xcc);
        bytes.extend([0x83, 0xc0, target as u8, 0xc3]);
    }
    assert_code(
        Code::copy_of(&bytes),
        TARGETS,
        (
            TARGETS * (TARGETS + 1) / 2,
            6 * TARGETS + 3,
            3 * TARGETS + 1,
        ),
    );
}

fn rip_relative_operands_work_at_any_distance() {
    let with_data_in_the_next_page = routine!(
        "2: lea rax, [rip + 3f]",
        "mov [rip + 2b + 4096], rax",
        "call [rip + 2b + 4096]",
        "push [rip + 2b + 4104]",
        "pop [rip + 2b + 4112]",
        "lea rax, [rip + 4f]",
        "mov [rip + 2b + 4096], rax",
        "jmp [rip + 2b + 4096]",
        "3: mov qword ptr [rip + 2b + 4104], 40",
        "ret",
        "4: lea rax, [rip + 2b]",
        "lea ecx, [eip + 2b]",
        "sub eax, ecx",
        "add rax, [rip + 2b + 4112]",
        "ret",
    );
    for hint in [0, 0x1000_0000, 0xffff_f000, 0x2000_0000_0000] {
        let code = Code(hint).map_here(2 * PAGE, RW, ANONYMOUS, -1);
        code.write(with_data_in_the_next_page);
        code.protect(PAGE, RX);
        assert_code(code, 0, (40, 15, 4));
    }
    let at_the_ends_of_its_reach = routine!(
        "lea rax, [rip + 0x7fffffff]",
        "lea rcx, [rip - 0x80000000]",
        "sub rax, rcx",
        "ret"
    );
    assert_routine(at_the_ends_of_its_reach, 0, (0xffff_ffff - 7, 4, 1));
}

fn a_transaction_commits_or_aborts() {
    let always_aborts = routine!("xbegin 2f", "xabort 1", "ud2", "2: mov eax, 5", "ret");
    let reader = translator();
    for code in Code::in_each_mode(always_aborts) {
        let (result, count) = code.measure(&reader, 0);
        assert_eq!(result, 5);
        assert!(
            matches!(count.missing(), None | Some(Missing::Untranslatable)),
            "{count:?}"
        );
    }
    assert_healthy(&reader);
}

fn far_branches_finish_natively() {
    let far_return = routine!(
        "mov eax, cs",
        "push rax",
        "lea rax, [rip + 2f]",
        "push rax",
        "retfq",
        "2: mov eax, 1",
        "ret"
    );
    let interrupt_return = routine!(
        "mov rcx, rsp",
        "mov eax, ss",
        "push rax",
        "push rcx",
        "pushfq",
        "mov eax, cs",
        "push rax",
        "lea rax, [rip + 2f]",
        "push rax",
        "iretq",
        "2: mov eax, 1",
        "ret",
    );
    // Only a 32-bit offset works on every vendor's CPU, so these two lie in low memory.
    let far_jump = routine!(
        "lea rax, [rip + 2f]",
        "mov [rsp - 8], eax",
        "mov [rsp - 4], cs",
        ".byte 0xff, 0x6c, 0x24, 0xf8",
        "2: mov eax, 1",
        "ret"
    );
    let far_call = routine!(
        "lea rax, [rip + 2f]",
        "mov [rsp - 16], eax",
        "mov [rsp - 12], cs",
        ".byte 0xff, 0x5c, 0x24, 0xf0",
        "ret",
        "2: mov eax, 1",
        ".byte 0xcb"
    );
    let low = [far_jump, far_call].map(|bytes| {
        let code = Code(0).map_here(PAGE, RW, ANONYMOUS | libc::MAP_32BIT, -1);
        code.write(bytes);
        code.protect(PAGE, RX);
        code
    });
    let reader = translator();
    for code in [
        &Code::in_each_mode(far_return)[..],
        &Code::in_each_mode(interrupt_return),
        &low,
    ]
    .concat()
    {
        for _ in 0..2 {
            let (result, count) = code.measure(&reader, 0);
            assert_eq!(
                (result, count.missing()),
                (1, Some(Missing::Untranslatable))
            );
        }
        assert_healthy(&reader);
    }
}
