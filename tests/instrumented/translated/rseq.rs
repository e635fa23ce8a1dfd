//! Restartable sequences, which the kernel protects only at their own addresses.

use std::arch::{asm, global_asm};

use pmcount::Missing;
use support::process;
use support::{Test, tests};

use crate::code::{ANONYMOUS, Code, PAGE, RW, RX, routine};
use crate::engine::{assert_healthy, translator};
use crate::handlers::{noting, start_timer, swap_handler};

pub fn tests() -> Vec<Test> {
    tests![
        a_sequence_in_the_programs_text_stays_atomic: Translator + Rseq,
        a_sequence_named_by_an_immediate_stays_atomic: Translator + Rseq,
        reading_the_cpu_number_is_no_sequence: Translator + Rseq,
    ]
}

/// What a sequence returns if the kernel aborts it. Left alone, it spins for a second and returns 0.
const ABORTED: u64 = 1;

// Laid out as librseq does it. The argument is the thread's `struct rseq`.
global_asm!(
    ".pushsection __rseq_cs, \"aw\"",
    ".balign 32",
    "5: .long 0, 0",
    ".quad 2f, 3f - 2f, 4f",
    ".popsection",
    ".pushsection .text.routines, \"ax\", @progbits",
    ".globl spin_in_a_sequence",
    "spin_in_a_sequence:",
    "mov ecx, 0xffffffff",
    "lea rax, [rip + 5b]",
    "mov [rdi + 8], rax",
    "2: dec ecx",
    "jnz 2b",
    "mov [rsp - 8], ecx",
    "3: xor eax, eax",
    "ret",
    ".byte 0x0f, 0xb9, 0x3d",
    ".long 0x53053053",
    "4: mov eax, 1",
    "ret",
    ".popsection",
);

unsafe extern "C" {
    fn spin_in_a_sequence(area: u64) -> u64;
}

fn area() -> u64 {
    let thread: u64;
    // SAFETY: the thread's first word is its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) thread) };
    thread.wrapping_add_signed(process::rseq_offset().unwrap() as i64)
}

#[track_caller]
fn assert_atomic(code: Code) {
    let reader = translator();
    swap_handler(libc::SIGALRM, Some(noting()));
    start_timer(2_000);
    assert_eq!(code.call(area()), ABORTED, "natively");
    for _ in 0..2 {
        let (result, count) = code.measure(&reader, area());
        assert_eq!(
            (result, count.missing()),
            (ABORTED, Some(Missing::RestartableSequence))
        );
    }
    start_timer(0);
    assert_healthy(&reader);
}

fn a_sequence_in_the_programs_text_stays_atomic() {
    assert_atomic(Code(spin_in_a_sequence as *const () as usize));
}

fn a_sequence_named_by_an_immediate_stays_atomic() {
    const DESCRIPTOR: usize = 2048;
    let sequence = routine!("2: dec ecx", "jnz 2b", "mov [rsp - 8], ecx");
    let commit = routine!("xor eax, eax", "ret", ".long 0x53053053");
    let stores: [fn(usize) -> Vec<u8>; 2] = [
        // `mov qword ptr [rdi + 8], imm32`
        |address| {
            [
                &[0x48, 0xc7, 0x47, 0x08][..],
                &(address as u32).to_le_bytes(),
            ]
            .concat()
        },
        // `mov rax, imm64`, then `mov [rdi + 8], rax`
        |address| {
            [
                &[0x48, 0xb8][..],
                &address.to_le_bytes(),
                &[0x48, 0x89, 0x47, 0x08],
            ]
            .concat()
        },
    ];
    for store in stores {
        let code = Code(0).map_here(PAGE, RW, ANONYMOUS | libc::MAP_32BIT, -1);
        let before = [
            routine!("mov ecx, 0xffffffff"),
            &store(code.at(DESCRIPTOR).0),
        ]
        .concat();
        code.write(&[&before[..], sequence, commit, routine!("mov eax, 1", "ret")].concat());
        let start = code.at(before.len());
        let descriptor = [
            0,
            start.0,
            sequence.len(),
            start.at(sequence.len() + commit.len()).0,
        ];
        code.at(DESCRIPTOR)
            .write(descriptor.map(usize::to_le_bytes).as_flattened());
        code.protect(PAGE, RX);
        assert_atomic(code);
    }
}

fn reading_the_cpu_number_is_no_sequence() {
    let cpu = process::allowed_cpus()[0];
    process::pin_to(cpu);
    for code in Code::in_each_mode(routine!("mov eax, [rdi + 4]", "ret")) {
        assert_eq!(code.count(&translator(), area()), (cpu as u64, 2));
    }
}
