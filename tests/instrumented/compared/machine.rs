//! Runs a routine from a random state, and shows all the state that it leaves.

use std::arch::global_asm;
use std::arch::x86_64::{__cpuid_count, _xgetbv};
use std::mem::offset_of;
use std::ops::Range;

use fastrand::Rng;
use support::value;

use crate::code::{Code, routine};
use crate::engine::{Engine, branch_translator, probing_translator, translator};

/// The bytes of `Machine::data`.
pub const DATA_BYTES: usize = 4096;
/// Room for the frames of the stepper's signals.
const STACK_BYTES: usize = 32 << 10;
/// x87, SSE, AVX and the three parts of AVX-512.
const COMPONENTS: u64 = 0xe7;
/// The six status flags and the direction flag.
const FLAGS: u64 = 0xcd5;
const REGISTERS: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15", "rsp",
];

/// What a routine may read and change.
#[derive(Clone)]
#[repr(C, align(64))]
struct Machine {
    /// In the layout of `xsave`.
    vectors: [u8; 4096],
    data: [u8; DATA_BYTES],
    stack: [u8; STACK_BYTES],
    registers: [u64; 16],
    flags: u64,
}

#[repr(C)]
struct Switch {
    machine: Machine,
    own_vectors: [u8; 4096],
    own_stack: u64,
    entry: usize,
}

// SAFETY: zeros are valid for every field.
static mut SWITCH: Switch = unsafe { std::mem::zeroed() };

global_asm!(
    ".pushsection .text.routines, \"ax\", @progbits",
    ".globl run_on_the_machine", "run_on_the_machine:",
    ".irp name, rbx, rbp, r12, r13, r14, r15", "push \\name", ".endr",
    "mov [rip + {switch} + {entry}], rdi",
    "mov eax, {components}", "xor edx, edx",
    "xsave64 [rip + {switch} + {own_vectors}]", "xrstor64 [rip + {switch}]",
    // The stepper needs its trap flag kept.
    "pushfq", "and qword ptr [rsp], ~{flag_bits}", "mov rax, [rip + {switch} + {flags}]", "or [rsp], rax", "popfq",
    "mov [rip + {switch} + {own_stack}], rsp",
    ".set .Lslot, {registers}",
    ".irp name, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rsp",
    "mov \\name, [rip + {switch} + .Lslot]", ".set .Lslot, .Lslot + 8", ".endr",
    "call [rip + {switch} + {entry}]",
    ".set .Lslot, {registers}",
    ".irp name, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rsp",
    "mov [rip + {switch} + .Lslot], \\name", ".set .Lslot, .Lslot + 8", ".endr",
    "mov rsp, [rip + {switch} + {own_stack}]",
    "pushfq", "pop qword ptr [rip + {switch} + {flags}]", "cld",
    "mov eax, {components}", "xor edx, edx",
    "xsave64 [rip + {switch}]", "xrstor64 [rip + {switch} + {own_vectors}]",
    ".irp name, r15, r14, r13, r12, rbp, rbx", "pop \\name", ".endr",
    "ret", ".popsection",
    switch = sym SWITCH,
    components = const COMPONENTS,
    flag_bits = const FLAGS,
    registers = const offset_of!(Machine, registers),
    flags = const offset_of!(Machine, flags),
    own_vectors = const offset_of!(Switch, own_vectors),
    own_stack = const offset_of!(Switch, own_stack),
    entry = const offset_of!(Switch, entry),
);

unsafe extern "C" {
    fn run_on_the_machine(entry: usize);
}

fn switch() -> usize {
    &raw const SWITCH as usize
}

/// The address of the memory that routines may use, aligned for any operand.
pub fn data() -> usize {
    switch() + offset_of!(Machine, data)
}

/// Often one of the values at which flags and counts behave differently.
fn word(random: &mut Rng) -> u64 {
    let edges = [0, 0, 1, 32, 64, u64::MAX, 1 << 31, 1 << 63, i64::MAX as u64];
    random
        .choice(edges)
        .filter(|_| random.u8(..3) == 0)
        .unwrap_or_else(|| random.u64(..))
}

impl Machine {
    fn random(seed: u64) -> Box<Self> {
        let random = &mut Rng::with_seed(seed);
        let mut machine = Box::new(Self {
            vectors: [0; 4096],
            data: [0; DATA_BYTES],
            stack: [0; STACK_BYTES],
            registers: [(); 16].map(|()| word(random)),
            flags: random.u64(..) & FLAGS,
        });
        machine.registers[15] = (switch() + offset_of!(Self, stack) + STACK_BYTES - 64) as u64;
        random.fill(&mut machine.data);
        random.fill(&mut machine.stack);

        // SAFETY: the tests need `xsave`, which comes with this instruction.
        let components = unsafe { _xgetbv(0) } & COMPONENTS;
        let vectors = &mut machine.vectors;
        // Any rounding mode, x87 stack and sticky SSE flags, with every exception masked.
        vectors[..2].copy_from_slice(&(0x037f | random.u16(..4) << 10).to_le_bytes());
        vectors[3..5].copy_from_slice(&[random.u8(..8) << 3, random.u8(..)]);
        vectors[24..28].copy_from_slice(&(0x1f80 | random.u32(..) & 0xe03f).to_le_bytes());
        vectors[32..160]
            .chunks_mut(16)
            .for_each(|x87| random.fill(&mut x87[..10]));
        random.fill(&mut vectors[160..416]);
        vectors[512] = components as u8;
        for component in (2..8).filter(|component| components >> component & 1 == 1) {
            #[allow(unused_unsafe, reason = "older compilers need it")]
            // SAFETY: every x86-64 CPU has `cpuid`.
            let layout = unsafe { __cpuid_count(0xd, component) };
            random.fill(&mut vectors[layout.ebx as usize..][..layout.eax as usize]);
        }
        machine
    }

    /// Has `bracket` call the function that runs `code` from this state.
    fn run<T>(&self, code: Code, bracket: impl FnOnce(Code, u64) -> T) -> (Box<Self>, T) {
        // SAFETY: a test has one thread, and nothing refers to the static between runs.
        let (mut end, outcome) = unsafe {
            SWITCH.machine = self.clone();
            let outcome = bracket(
                Code(run_on_the_machine as *const () as usize),
                code.0 as u64,
            );
            (Box::new((&raw const SWITCH.machine).read()), outcome)
        };
        // The x87 unit notes the address of its last instruction, and a CPU may track unused parts loosely.
        end.vectors[6..24].fill(0);
        end.vectors[512] = 0;
        end.flags &= FLAGS | 0x100;
        (end, outcome)
    }

    fn difference(&self, native: &Self) -> Option<String> {
        let words = (REGISTERS.iter().zip(self.registers).zip(native.registers))
            .chain([((&"flags", self.flags), native.flags)]);
        let mut words = words.filter(|((_, ours), theirs)| ours != theirs);
        let areas = [
            ("the xsave area", &self.vectors[..], &native.vectors[..]),
            ("the data", &self.data, &native.data),
            ("the stack", &self.stack, &native.stack),
        ];
        let in_words = words
            .next()
            .map(|((name, ours), theirs)| format!("{name}: {ours:#x}, natively {theirs:#x}"));
        in_words.or_else(|| {
            let (name, ours, theirs) =
                areas.into_iter().find(|(_, ours, theirs)| ours != theirs)?;
            Some(format!(
                "byte {} of {name}",
                ours.iter().zip(theirs).position(|(a, b)| a != b)?
            ))
        })
    }
}

/// From the state of each seed, `code` must end translated as it does natively, and count as stepped.
pub fn compare(code: Code, seeds: Range<u64>) -> Result<(), String> {
    thread_local!(static READERS: (pmcount::Reader, pmcount::Reader, [pmcount::GroupReader; 2]) =
        (Engine::Stepped.reader(), translator(), [branch_translator(), probing_translator()]));
    READERS.with(|(stepper, translator, groups)| {
        let in_group =
            |at: usize, run: Code, entry| value(groups[at].measure(|| run.call(entry)).1[0]);
        let in_group: &dyn Fn(usize, Code, u64) -> u64 = std::hint::black_box(&in_group);
        let count = |at, run, entry| {
            in_group(at, run, entry) + 1 - in_group(at, Code::in_text(routine!("ret")), 0)
        };
        for seed in seeds {
            let start = Machine::random(seed);
            let (native, _) = start.run(code, Code::call);
            let (_, stepped) = start.run(code, |run, entry| run.count(stepper, entry).1);
            let runs = [
                start.run(code, |run, entry| run.count(translator, entry).1),
                start.run(code, |run, entry| count(0, run, entry)),
                start.run(code, |run, entry| count(1, run, entry)),
            ];
            let readers = ["alone", "with branches", "with probes"];
            for (reader, (end, count)) in readers.into_iter().zip(runs) {
                let miscount =
                    (count != stepped).then(|| format!("the count: {count}, stepped {stepped}"));
                if let Some(difference) = end.difference(&native).or(miscount) {
                    return Err(format!(
                        "from state {seed}, {reader}, there is a difference in {difference}"
                    ));
                }
            }
        }
        Ok(())
    })
}

#[track_caller]
pub fn assert_same_as_native(code: Code, seeds: Range<u64>) {
    assert_eq!(compare(code, seeds), Ok(()), "{code:x?}");
}
