//! A process's first region, in which every block has yet to be translated.

use std::arch::asm;
use std::slice;

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use pmcount::Counter;
use pmcount_real_crates::workloads::{Size, Work, Workload};

use crate::child::{Task, Valgrind};
use crate::clock::{least, seconds};
use crate::{INSTRUCTIONS, cell, verdict};

const BLOCKS: usize = 1000;
const TRIES: usize = 5;
const CHAIN: &str = "chain";
const POINTERS: &str = "pointers";

/// Taken conditional branches, which no translator can merge into one block.
fn chain() -> Vec<u8> {
    // SAFETY: it changes only `eax` and the flags.
    unsafe {
        asm!(".rept {}", "xor eax, eax", "jz 2f", "ud2", "2:", ".endr", const BLOCKS, out("eax") _);
    }
    Vec::new()
}

/// Functions of 16 bytes each, called through a register.
fn pointers() -> Vec<u8> {
    // SAFETY: the functions change only `eax` and the flags, and the block may use the stack.
    unsafe {
        asm!(
            "lea rdx, [rip + 2f]", "mov ecx, {blocks}", "jmp 3f",
            ".balign 16", "2:", ".rept {blocks}", "inc eax", "ret", ".balign 16", ".endr",
            "3:", "call rdx", "add rdx, 16", "dec ecx", "jnz 3b",
            blocks = const BLOCKS, out("eax") _, out("ecx") _, out("rdx") _,
        );
    }
    Vec::new()
}

fn prepare(subject: &str) -> Work {
    match subject {
        CHAIN => Box::new(chain),
        POINTERS => Box::new(pointers),
        name => Workload::named(name).unwrap().prepare(Size::Small),
    }
}

pub fn plain_seconds(subject: &str) -> f64 {
    seconds(prepare(subject))
}

pub fn translated_seconds(subject: &str) -> f64 {
    let work = prepare(subject);
    let reader = Counter::builder(INSTRUCTIONS).reader().unwrap();
    seconds(|| reader.measure(work).1.value().unwrap())
}

/// A block ends in a branch, so this counts the different branches that ran.
fn blocks(subject: &str) -> usize {
    let mut work = prepare(subject);
    let counts = pmcount::__translator::count_by_address(&mut || drop(work())).unwrap();
    let is_branch = |&(address, _): &(u64, u64)| {
        // SAFETY: an instruction ran here, and a mapping's code is followed by its other sections.
        let bytes = unsafe { slice::from_raw_parts(address as *const u8, 15) };
        Decoder::new(64, bytes, DecoderOptions::NONE)
            .decode()
            .flow_control()
            != FlowControl::Next
    };
    counts.into_iter().filter(is_branch).count()
}

pub fn report(valgrind: Option<&Valgrind>) {
    println!("\nFirst region, in ms");
    println!("code      blocks  native  valgrind  translated  per 1,000 blocks  under 10");
    for subject in [CHAIN, POINTERS, "markdown"] {
        let native = 1e3 * least(TRIES, || Task::FirstPlain.seconds(subject));
        let translated = 1e3 * least(TRIES, || Task::FirstTranslated.seconds(subject));
        let peer = valgrind.map(|it| 1e3 * least(2, || it.seconds(Task::FirstPlain, subject)));
        let blocks = blocks(subject);
        let scaled = translated * BLOCKS as f64 / blocks as f64;
        println!(
            "{subject:<9} {blocks:>6} {native:>7.2} {:>9} {translated:>11.2} {scaled:>17.2}  {}",
            cell(peer),
            verdict(scaled < 10.0),
        );
    }
}
