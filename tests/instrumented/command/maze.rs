//! Random programs whose branches join, loop, call and return in every way, usual or not.
//!
//! Flags, `rcx` and `r11` stay live across all of them and flow into a checksum. The program prints
//! that, and how many signals it took. Given an argument, it sets a timer for each function that it
//! starts, so signals arrive while that code is being translated.

use std::fmt::Write;

use fastrand::Rng;

/// The instructions of one signal.
pub const PER_SIGNAL: u64 = 4;
const FUNCTIONS: usize = 150;
const BLOCKS: usize = 14;
const CONDITIONS: [&str; 8] = ["z", "nz", "c", "nc", "s", "p", "l", "o"];

const START: &str = "
    .intel_syntax noprefix
    .globl _start
    .data
action: .quad 0, 0x04000000, 0, 0       # SA_RESTORER
timer:  .quad 0, 0, 0, 0
result: .quad 0, 0
    .text
handler: add qword ptr [rip + result + 8], 1
    ret
restorer: mov eax, 15
    syscall
skip:   add qword ptr [rsp], 2
    ret
drop:   ret 8
set_timer: imul rax, r14
    lea rsi, [rip + timer]
    mov [rsi + 24], rax
    mov eax, 38                         # setitimer(ITIMER_REAL)
    xor edi, edi
    syscall
    mov r11, r15
    ret
_start: mov r14, [rsp]
    dec r14
    lea rsi, [rip + action]
    lea rax, [rip + handler]
    mov [rsi], rax
    lea rax, [rip + restorer]
    mov [rsi + 16], rax
    mov eax, 13                         # rt_sigaction(SIGALRM)
    mov edi, 14
    xor edx, edx
    mov r10d, 8
    syscall
";

const END: &str = "
    xor eax, eax
    call set_timer
    lea rsi, [rip + result]
    mov [rsi], r15
    mov eax, 1
    mov edi, 1
    mov edx, 16
    syscall
    mov eax, 231
    xor edi, edi
    syscall
";

pub fn source(seed: u64) -> String {
    let random = &mut Rng::with_seed(seed);
    let mut text = String::from(START);
    for _ in 0..2 * FUNCTIONS {
        let (delay, function) = (random.u32(1..60), random.usize(..FUNCTIONS));
        // `r12` is the fuel for calls and backward jumps.
        writeln!(
            text,
            "mov eax, {delay}; call set_timer; mov r12d, 12; call f{function}_0"
        )
        .unwrap();
    }
    text += END;
    for function in 0..FUNCTIONS {
        // These compete for the same entries of the branch tables.
        text += if function % 16 == 0 {
            ".p2align 16\n"
        } else {
            ""
        };
        for block in 0..BLOCKS {
            writeln!(text, "f{function}_{block}:").unwrap();
            // A few are longer than a copy may be.
            let length = if random.u8(..40) == 0 {
                230
            } else {
                random.u8(..4)
            };
            (0..length).for_each(|_| writeln!(text, "{}", arithmetic(random)).unwrap());
            writeln!(text, "{}", branch(random, function, block)).unwrap();
        }
        writeln!(text, "f{function}_{BLOCKS}: ret").unwrap();
    }
    text
}

fn arithmetic(random: &mut Rng) -> String {
    match random.u8(..10) {
        0 => "adc r15, r11".into(),
        1 => "sbb r15, rcx".into(),
        2 => "rcl r15, 1".into(),
        3 => format!("lea r11, [r11 + 2 * r15 + {}]", random.u8(..)),
        4 => "movzx ecx, r15b".into(),
        5 => format!("cmp r15b, {}", random.i8(..)),
        6 => "bswap r15".into(),
        7 => "xchg rcx, r11".into(),
        // It changes `rcx` without naming it.
        8 => "movq xmm0, r15; pcmpistri xmm0, xmm0, 0x44".into(),
        _ => format!("xor r15, {}", random.i32(..)),
    }
}

fn branch(random: &mut Rng, function: usize, block: usize) -> String {
    let later = format!(
        "f{function}_{}",
        random.usize(block + 1..=BLOCKS.min(block + 4))
    );
    let earlier = format!("f{function}_{}", random.usize(..=block));
    let other = match random.u8(..4) {
        0 => format!("f{}_{}", random.usize(..FUNCTIONS), random.usize(..BLOCKS)),
        1 => format!("f{}_0", random.usize(..FUNCTIONS) / 16 * 16),
        _ => format!("f{}_0", random.usize(..FUNCTIONS)),
    };
    let condition = CONDITIONS[random.usize(..CONDITIONS.len())];
    let with_fuel = |code: String| format!("dec r12; js 9f; {code}; 9:");
    let call_below = |bytes: u32| {
        with_fuel(format!(
            "lea rsp, [rsp - {bytes}]; call {other}; lea rsp, [rsp + {bytes}]"
        ))
    };
    match random.u8(..26) {
        0 => format!("jmp {later}"),
        1 => format!("jrcxz 8f; jmp 9f; 8: jmp {later}; 9:"),
        2 => format!("lea rax, [rip + {later}]; jmp rax"),
        3 => format!("lea rax, [rip + {later}]; push rax; ret"),
        4 => format!("j{condition} 9f; ret; 9:"),
        5 | 6 => with_fuel(format!("j{condition} {earlier}")),
        7 => with_fuel(format!("j{condition} {other}")),
        8 => with_fuel(format!("lea rax, [rip + {other}]; jmp rax")),
        9 | 10 => with_fuel(format!("call {other}")),
        11 => with_fuel(format!("call {other}; adc r15, [rsp - 8]")),
        12 | 13 => with_fuel(format!("lea rax, [rip + {other}]; call rax")),
        // The stack is misaligned, or its low 16 bits are those of this function's own call.
        14 => call_below(4),
        15 => call_below(0x1_0000 - 8),
        16 => "call skip; ud2".into(),
        17 => "push rax; call drop".into(),
        18 => format!("loopnz 8f; jmp 9f; 8: jmp {later}; 9:"),
        // This is `getpid`. A stepper leaves its trap flag in `r11`.
        19 => "mov eax, 39; syscall; call skip; ud2; movzx r11d, r11b".into(),
        _ => format!("j{condition} {later}"),
    }
}
