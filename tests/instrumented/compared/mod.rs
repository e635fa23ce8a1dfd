//! The compared executor: a snippet ends translated as it does natively, and counts as stepped.
//!
//! Snippets have loops, calls, system calls and every kind of near branch. The instructions between
//! those are random, or are taken from the system's libraries. Each snippet runs natively and translated
//! from the same random state. Its registers, flags, vector state, data and stack must end the same,
//! except for the x87 unit's record of its last instruction, and its count must equal the stepper's.

pub mod encodings;
pub mod machine;
mod safety;
mod snippet;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, fs, iter};

use encodings::Encoded;
use fastrand::Rng;
use snippet::Snippet;
use support::{Test, tests};

use crate::code::{ANONYMOUS, Code, RW, RWX, RX, routine};

pub fn tests() -> Vec<Test> {
    tests![
        random_instructions_in_fixed_code: Translator + Xsave,
        random_instructions_in_checked_code: Translator + Xsave,
        random_instructions_in_revocable_code: Translator + Xsave,
        library_instructions_in_fixed_code: Translator + Xsave,
        library_instructions_in_checked_code: Translator + Xsave,
        a_difference_is_noticed: Translator + Xsave,
    ]
}

/// Chooses another batch of snippets.
const SEED_VARIABLE: &str = "PMCOUNT_TEST_SEED";
const ARENA_BYTES: usize = 96 << 10;

/// Fills an arena at `start` with snippets, and says where each begins.
fn fill(start: Code, source: fn(Rng) -> Box<dyn FnMut() -> Encoded>) -> (Vec<u8>, Vec<usize>) {
    let mut random =
        Rng::with_seed(env::var(SEED_VARIABLE).map_or(0, |seed| seed.parse().unwrap()));
    let (mut source, mut arena, mut offsets) = (source(random.fork()), Vec::new(), Vec::new());
    loop {
        let data = machine::data().wrapping_sub(start.at(arena.len()).0) as isize;
        let snippet = Snippet::generate(random.u64(..), data, &mut source);
        if arena.len() + snippet.len() > ARENA_BYTES {
            return (arena, offsets);
        }
        offsets.push(arena.len());
        arena.extend(snippet);
    }
}

fn compare_each(start: Code, arena: &[u8], offsets: &[usize]) {
    assert!(offsets.len() > 20, "only {} snippets", offsets.len());
    for (index, &offset) in offsets.iter().enumerate() {
        let seed = index as u64;
        if let Err(difference) = machine::compare(start.at(offset), seed..seed + 1) {
            let end = offsets.get(index + 1).copied().unwrap_or(arena.len());
            let hex: String = arena[offset..end]
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            panic!("{difference}, after snippet {index}: {hex}");
        }
    }
}

fn in_generated_code(protection: i32, source: fn(Rng) -> Box<dyn FnMut() -> Encoded>) {
    // Within reach of the data.
    let start =
        Code((machine::data() & !0xfff) ^ (1 << 30)).map_here(ARENA_BYTES, RW, ANONYMOUS, -1);
    let (arena, offsets) = fill(start, source);
    start.write(&arena);
    start.protect(ARENA_BYTES, protection);
    compare_each(start, &arena, &offsets);
}

/// Only text that was never patched in memory is fixed. So the snippets go into a copy of this
/// program's file, and the test starts again in that.
fn in_fixed_code(source: fn(Rng) -> Box<dyn FnMut() -> Encoded>) {
    let blank = routine!(".fill 96 << 10, 1, 0xf4");
    let start = Code::in_text(blank);
    let (arena, offsets) = fill(start, source);
    if blank[0] != 0xf4 || blank[1] != 0xf4 {
        assert!(
            blank.starts_with(&arena),
            "the copy was given other snippets"
        );
        return compare_each(start, &arena, &offsets);
    }
    let mut program = fs::read("/proc/self/exe").unwrap();
    let offset = program
        .windows(blank.len())
        .position(|bytes| bytes[0] == 0xf4 && bytes == blank)
        .unwrap();
    program[offset..][..arena.len()].copy_from_slice(&arena);
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("patched");
    fs::write(&copy, program).unwrap();
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o755)).unwrap();
    let output = Command::new(copy).output().unwrap();
    assert!(
        output.status.success(),
        "{}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
}

fn random_instructions(mut random: Rng) -> Box<dyn FnMut() -> Encoded> {
    Box::new(move || encodings::any_instruction(&mut random))
}

fn library_instructions(mut random: Rng) -> Box<dyn FnMut() -> Encoded> {
    let texts = encodings::system_code();
    let mut runs = iter::repeat_with(move || {
        let text = &texts[random.usize(..texts.len())];
        encodings::run_of(text, &mut random)
            .take(40)
            .collect::<Vec<_>>()
    })
    .flatten();
    Box::new(move || runs.next().unwrap())
}

fn random_instructions_in_fixed_code() {
    in_fixed_code(random_instructions);
}

fn random_instructions_in_checked_code() {
    in_generated_code(RWX, random_instructions);
}

fn random_instructions_in_revocable_code() {
    in_generated_code(RX, random_instructions);
}

fn library_instructions_in_fixed_code() {
    in_fixed_code(library_instructions);
}

fn library_instructions_in_checked_code() {
    in_generated_code(RWX, library_instructions);
}

/// The time stamp differs from run to run, so it stands in for a fault of the translator.
fn a_difference_is_noticed() {
    let routines = [
        (
            routine!(
                "rdtsc",
                "mov r9, rax",
                "xor eax, eax",
                "xor edx, edx",
                "ret"
            ),
            "r9",
        ),
        (
            routine!(
                "rdtsc",
                "movd xmm9, eax",
                "xor eax, eax",
                "xor edx, edx",
                "ret"
            ),
            "xsave",
        ),
        (
            routine!(
                "rdtsc",
                "mov [rsp - 2000], eax",
                "xor eax, eax",
                "xor edx, edx",
                "ret"
            ),
            "stack",
        ),
    ];
    for (bytes, place) in routines {
        let difference = machine::compare(Code::in_text(bytes), 0..1).unwrap_err();
        assert!(difference.contains(place), "{difference}");
    }
}
