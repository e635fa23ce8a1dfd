//! Writes routines that end, whatever state they start from.

use fastrand::Rng;
use iced_x86::{Decoder, DecoderOptions, Instruction, Register};

use super::encodings::Encoded;
use super::machine::DATA_BYTES;
use super::safety::{has_memory_operand, is_harmless, writes};

/// The data holds operands, then a loop counter for each depth, a jump's target, and notes.
const OPERAND_BYTES: usize = 1024;
const COUNTERS: usize = OPERAND_BYTES + 128;
const TARGET: usize = COUNTERS + 64;
const NOTES: usize = TARGET + 8;
/// Keeps every stack operand within what was the red zone at the start, where the stepper never writes.
const DEEPEST: usize = 3;

const RCX: u8 = 1;
const RSP: u8 = 4;

pub struct Snippet<'a> {
    bytes: Vec<u8>,
    /// The distance from the first byte to the machine's data.
    data: isize,
    notes: usize,
    random: Rng,
    source: &'a mut dyn FnMut() -> Encoded,
}

/// The end of a 32-bit displacement that is to lead to a later place.
#[must_use]
struct Forward(usize);

impl<'a> Snippet<'a> {
    /// A routine with instructions from `source`, and every kind of branch between them.
    pub fn generate(seed: u64, data: isize, source: &'a mut dyn FnMut() -> Encoded) -> Vec<u8> {
        let mut snippet = Self {
            bytes: Vec::new(),
            data,
            notes: NOTES,
            random: Rng::with_seed(seed),
            source,
        };
        (0..3).for_each(|_| snippet.sequence(0));
        snippet.put(&[0xc3]);
        snippet.bytes
    }

    fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    fn here(&self) -> isize {
        self.bytes.len() as isize
    }

    /// `head`, then the displacement to `target`, then `tail`.
    fn relative(&mut self, head: &[u8], target: isize, tail: &[u8]) {
        let end = self.here() + (head.len() + 4 + tail.len()) as isize;
        self.put(
            &[
                head,
                &i32::try_from(target - end).unwrap().to_le_bytes(),
                tail,
            ]
            .concat(),
        );
    }

    fn on_data(&mut self, head: &[u8], offset: usize, tail: &[u8]) {
        self.relative(head, self.data + offset as isize, tail);
    }

    fn forward(&mut self, head: &[u8]) -> Forward {
        self.relative(head, 0, &[]);
        Forward(self.bytes.len())
    }

    fn land(&mut self, Forward(end): Forward) {
        let distance = (self.bytes.len() - end) as u32;
        self.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    }

    /// Closes a loop on `condition`, with the short form where it reaches.
    fn back(&mut self, condition: u8, top: isize) {
        match i8::try_from(top - self.here() - 2) {
            Ok(distance) => self.put(&[0x70 | condition, distance as u8]),
            Err(_) => self.relative(&[0x0f, 0x80 | condition], top, &[]),
        }
    }

    fn register(&mut self) -> u8 {
        Some(self.random.u8(..15))
            .filter(|&number| number != RSP)
            .unwrap_or(15)
    }

    fn set(&mut self, register: u8, number: u8) {
        self.put(&[0x40 | register >> 3, 0xb8 | register & 7, number, 0, 0, 0]);
    }

    /// Adds the source's next instruction that can run here and leaves `kept` alone.
    fn instruction(&mut self, kept: Option<u8>) {
        let kept = kept.map(|number| Register::RAX + u32::from(number));
        loop {
            let (instruction, bytes) = (self.source)();
            let touches = |kept| {
                writes(&instruction, kept)
                    || [instruction.memory_base(), instruction.memory_index()].contains(&kept)
            };
            if is_harmless(&instruction)
                && !kept.is_some_and(touches)
                && self.aim(&instruction, bytes).is_some()
            {
                return;
            }
        }
    }

    /// Adds an instruction so that its operand, if it has one, lies in the data or the red zone.
    fn aim(&mut self, instruction: &Instruction, mut bytes: Vec<u8>) -> Option<()> {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let mut decoder = Decoder::new(64, &bytes, DecoderOptions::NONE);
        let decoded = decoder.decode();
        let offsets = decoder.get_constant_offsets(&decoded);
        let field = offsets.displacement_offset()
            ..offsets.displacement_offset() + offsets.displacement_size();
        let operand = 64 * self.random.usize(..OPERAND_BYTES / 64);
        let is_plain = instruction.encoding() == iced_x86::EncodingKind::Legacy
            && instruction.memory_size().size() <= 8;
        match base {
            _ if !has_memory_operand(instruction) => {}
            Register::RIP => {
                self.on_data(&bytes[..field.start], operand, &bytes[field.end..]);
                return Some(());
            }
            Register::RSP if is_plain && index == Register::None && !field.is_empty() => {
                let displacement = -8 * self.random.i32(1..=8);
                bytes[field.clone()].copy_from_slice(&displacement.to_le_bytes()[..field.len()]);
            }
            _ if base.is_gpr64() && base != Register::RSP && base != index => {
                let displacement =
                    i16::try_from(instruction.memory_displacement64() as i64).ok()?;
                if index != Register::None {
                    self.set(index.number() as u8, 0);
                }
                self.relative(
                    &load_address(base.number() as u8),
                    self.data + operand as isize - isize::from(displacement),
                    &[],
                );
            }
            _ => return None,
        }
        self.put(&bytes);
        Some(())
    }

    fn instructions(&mut self, most: usize, kept: Option<u8>) {
        (0..self.random.usize(..=most)).for_each(|_| self.instruction(kept));
    }

    /// Stores a condition or a register where nothing overwrites it.
    fn note(&mut self) {
        let (condition, register) = (self.random.u8(..16), self.register());
        match self.random.u8(..3) {
            0 => self.on_data(&on_rip(0x89, register), self.notes, &[]),
            _ => self.on_data(&[0x0f, 0x90 | condition, 0x05], self.notes, &[]),
        }
        self.notes = (self.notes + 8).min(DATA_BYTES - 8);
    }

    fn junk(&mut self) {
        let junk: Vec<_> = (0..self.random.usize(..6))
            .map(|_| self.random.u8(..))
            .collect();
        self.put(&junk);
    }

    fn sequence(&mut self, depth: usize) {
        for _ in 0..self.random.usize(1..=3) {
            self.instructions(3, None);
            if self.random.u8(..3) == 0 {
                self.note();
            }
            match self.random.u8(..12) {
                _ if depth == DEEPEST => {}
                0 | 1 => self.short_branch(),
                2 | 3 => self.alternatives(depth + 1),
                4 | 5 => self.tight_loop(),
                6 => self.long_loop(depth + 1),
                7 | 8 => self.subroutine(depth + 1),
                9 | 10 => self.indirect_jump(),
                // `getppid`.
                _ if self.random.bool() => self.put(&[0xb8, 110, 0, 0, 0, 0x0f, 0x05]),
                _ => self.instructions(80 >> (2 * depth), None),
            }
        }
    }

    /// A conditional jump, `jmp`, `jrcxz` or one of the `loop`s, over a few instructions.
    fn short_branch(&mut self) {
        let conditional = self.random.u8(0x70..0x80);
        let opcode = self
            .random
            .choice([conditional, conditional, 0xeb, 0xe0 | conditional & 3])
            .unwrap();
        self.put(&[opcode, 0]);
        let end = self.bytes.len();
        self.instructions(3, None);
        self.bytes[end - 1] = (self.bytes.len() - end) as u8;
    }

    fn alternatives(&mut self, depth: usize) {
        let condition = self.random.u8(0x80..0x90);
        let otherwise = self.forward(&[0x0f, condition]);
        self.sequence(depth);
        let end = self.forward(&[0xe9]);
        self.junk();
        self.land(otherwise);
        self.sequence(depth);
        self.land(end);
    }

    /// A loop of one block, as the translator likes to unroll.
    fn tight_loop(&mut self) {
        let (style, turns) = (self.random.u8(..4), self.random.u8(1..12));
        let counter = if style == 0 { RCX } else { self.register() };
        let (rex, low) = (0x48 | counter >> 3, counter & 7);
        self.set(counter, turns);
        let top = self.here();
        self.instructions(3, Some(counter));
        match style {
            0 => self.put(&[0xe2, (top - self.here() - 2) as u8]),
            // `dec`, which keeps the carry, and `jnz`.
            1 | 2 => {
                self.put(&[rex, 0xff, 0xc8 | low]);
                self.back(5, top);
            }
            // `sub` and `jae`.
            _ => {
                self.put(&[rex, 0x83, 0xe8 | low, 1]);
                self.back(3, top);
            }
        }
    }

    /// Counts in memory, with or without touching the flags.
    fn long_loop(&mut self, depth: usize) {
        let (counter, turns) = (COUNTERS + 8 * depth, self.random.u8(1..5));
        self.on_data(&[0x48, 0xc7, 0x05], counter, &[turns, 0, 0, 0]);
        let top = self.here();
        self.sequence(depth);
        if self.random.bool() {
            self.on_data(&[0x48, 0xff, 0x0d], counter, &[]);
            return self.back(5, top);
        }
        self.on_data(&on_rip(0x8b, RCX), counter, &[]);
        self.put(&[0x48, 0x8d, 0x49, 0xff]);
        self.on_data(&on_rip(0x89, RCX), counter, &[]);
        // `jrcxz` over a `jmp`.
        self.put(&[0xe3, 5]);
        self.relative(&[0xe9], top, &[]);
    }

    fn subroutine(&mut self, depth: usize) {
        let has_argument = self.random.u8(..4) == 0;
        let past = self.forward(&[0xe9]);
        let entry = self.here();
        self.sequence(depth);
        self.put(if has_argument { &[0xc2, 8, 0] } else { &[0xc3] });
        self.junk();
        self.land(past);
        for _ in 0..self.random.u8(1..=2) {
            let register = self.register();
            if has_argument {
                self.push(register);
            }
            if self.random.bool() {
                self.relative(&[0xe8], entry, &[]);
            } else {
                self.relative(&load_address(register), entry, &[]);
                self.transfer(0x10, register);
            }
            self.instructions(2, None);
        }
    }

    fn push(&mut self, register: u8) {
        self.put(&[0x40 | register >> 3, 0x50 | register & 7]);
    }

    /// Calls (`0x10`) or jumps (`0x20`) to the address in `register`: straight, or by way of memory.
    fn transfer(&mut self, operation: u8, register: u8) {
        match self.random.u8(..3) {
            0 => self.put(&[0x40 | register >> 3, 0xff, 0xc0 | operation | register & 7]),
            1 => {
                self.on_data(&on_rip(0x89, register), TARGET, &[]);
                self.on_data(&[0xff, operation | 5], TARGET, &[]);
            }
            _ => {
                let [rex, store, modrm] = on_rip(0x89, register);
                let below = (-8 * self.random.i8(1..=2)) as u8;
                self.put(&[
                    rex,
                    store,
                    modrm & 0x38 | 0x44,
                    0x24,
                    below,
                    0xff,
                    operation | 0x44,
                    0x24,
                    below,
                ]);
            }
        }
    }

    /// One jump or return, whose target a condition chooses.
    fn indirect_jump(&mut self) {
        let (chosen, other, condition) =
            (self.register(), self.register(), self.random.u8(0x40..0x50));
        let targets = [chosen, other].map(|register| self.forward(&load_address(register)));
        self.put(&[
            0x48 | (chosen >> 3) << 2 | other >> 3,
            0x0f,
            condition,
            0xc0 | (chosen & 7) << 3 | other & 7,
        ]);
        if self.random.u8(..4) == 0 {
            self.push(chosen);
            self.put(&[0xc3]);
        } else {
            self.transfer(0x20, chosen);
        }
        self.junk();
        for target in targets {
            self.land(target);
            self.instructions(2, None);
        }
    }
}

/// The start of a 64-bit instruction on `register` and a RIP-relative operand.
fn on_rip(opcode: u8, register: u8) -> [u8; 3] {
    [0x48 | (register >> 3) << 2, opcode, (register & 7) << 3 | 5]
}

fn load_address(register: u8) -> [u8; 3] {
    on_rip(0x8d, register)
}
