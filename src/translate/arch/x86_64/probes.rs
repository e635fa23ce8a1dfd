//! *Probes*: the code with which a copy logs its accesses, branches and allocations for the models.
//!
//! There are two logs, so that each can be read by a loop that hardly branches. A record of the
//! *value log* is two words, a value and a probe's tag. One of the *branch log* is one word: the probe's
//! number, a key of 24 bits, and a byte that is 1 if the branch was taken.
//!
//! A block writes its values past the log's cursor, and moves the cursor before its last instruction.

use arrayvec::ArrayVec;
use iced_x86::{Decoder, OpKind, Register};

use super::assembler::Operand::{Based, Scaled};
use super::assembler::{Assembler, Operand, Site};
use super::effects::{Accesses, CYCLE, cost};
use super::instruction::{Flow, Instruction, OPTIONS, gpr};
use super::registers::Gpr;
use super::scratch::Scratch;
use crate::translate::allocators::SizeArguments;
use crate::translate::layout::{LOG_BYTES, Log, PAGE_BYTES, Slot};
use crate::translate::model::LINE_BYTES;
use crate::translate::weights::{Operation, Quantities, Quantity};

/// Probes make a copy longer, so a block that has them is shorter.
pub(crate) const MAX_PROBED_INSTRUCTIONS: usize = 16;
/// An instruction has at most two, and a block two more at its start.
pub(crate) const MAX_BLOCK_PROBES: usize = 2 * MAX_PROBED_INSTRUCTIONS + 2;
/// This is set in the tag of each record but that of a plain access.
pub(crate) const SPECIAL_TAG: u32 = 1 << 31;
pub(crate) const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];

const RECORD_BYTES: i32 = 16;
const ARGUMENTS: [Gpr; 4] = [Gpr::RDI, Gpr::RSI, Gpr::RDX, Gpr::RCX];

/// What a probe logs. Each value has a record of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProbeKind {
    /// An address.
    Access,
    /// It has no value, and writes to the branch log.
    Direction { key: u32 },
    /// The target of an indirect branch, or the address that it is loaded from.
    Target { key: u32 },
    /// The number of elements, and then the address of the destination or source, or both.
    Repetition { element_bytes: u8, operands: u8 },
    /// The number and the first three arguments.
    Syscall,
    /// What the system call before it returned.
    SyscallResult,
    /// The stack pointer, and the factors of the size.
    Allocation { factors: u8 },
    /// The stack pointer.
    Return,
}

impl ProbeKind {
    pub const MAX_VALUES: usize = 4;

    pub fn values(self) -> usize {
        match self {
            Self::Direction { .. } => 0,
            Self::Access | Self::Target { .. } | Self::SyscallResult | Self::Return => 1,
            Self::Repetition { operands: more, .. } | Self::Allocation { factors: more } => {
                1 + usize::from(more)
            }
            Self::Syscall => Self::MAX_VALUES,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Probe {
    /// That of the instruction which it comes before, in its block.
    pub position: usize,
    pub kind: ProbeKind,
    /// It logs their addresses.
    values: ArrayVec<Operand, { ProbeKind::MAX_VALUES }>,
}

/// The probes of one block, in order.
#[derive(Default)]
pub(crate) struct BlockProbes(pub ArrayVec<Probe, MAX_BLOCK_PROBES>);

impl BlockProbes {
    /// The block comes just after a system call.
    pub fn add_syscall_result(&mut self) {
        self.add(0, ProbeKind::SyscallResult, [Gpr::RAX]);
    }

    /// The block is the entry of an allocator.
    pub fn add_allocation(&mut self, SizeArguments(first, second): SizeArguments) {
        let factors = [first].into_iter().chain(second);
        let kind = ProbeKind::Allocation {
            factors: factors.clone().count() as u8,
        };
        let factors = factors.map(|at| ARGUMENTS[usize::from(at)]);
        self.add(0, kind, [Gpr::RSP].into_iter().chain(factors));
    }

    /// Fills in as much of each instruction's operation as `wanted` needs, and adds its probes.
    pub fn analyze(&mut self, block: &mut [Instruction], wanted: Quantities) {
        let is_modelled = wanted.has_any_of(Quantities::MODELLED);
        // Rounding up gives every block a cycle, as a CPU takes at most one jump in a cycle.
        let mut fraction = CYCLE * 3 / 4;
        let mut recent = Recent::default();
        for position in 0..block.len() {
            let instruction = block[position];
            let decoded = Decoder::new(64, instruction.bytes(), OPTIONS).decode();
            let accesses = Accesses::of(&decoded);
            fraction = fraction % CYCLE + cost(&decoded, accesses);
            let cycles = (fraction / CYCLE).min(Operation::MAX_CYCLES.into()) as u8;
            block[position].operation = Operation {
                loads: accesses.loads && wanted.contains(Quantity::Loads),
                stores: accesses.stores && wanted.contains(Quantity::Stores),
                cycles: if is_modelled { cycles } else { 0 },
                ..instruction.operation
            };
            let operand = modelled_operand(&decoded).filter(|_| is_modelled);
            if let Some(operand) = operand.filter(|it| !recent.has_line_of(*it)) {
                self.add_operands(position, ProbeKind::Access, [operand]);
            }
            recent.note(operand, &decoded);
            let key = || key_of(&block[..=position]);
            match instruction.flow {
                Flow::Return { .. } if wanted.has_any_of(Quantities::OF_ALLOCATORS) => {
                    self.add(position, ProbeKind::Return, [Gpr::RSP]);
                }
                _ if !is_modelled => {}
                Flow::JumpIf { .. } => self.add(position, ProbeKind::Direction { key: key() }, []),
                Flow::IndirectJump | Flow::IndirectCall => {
                    let register = decoded.op0_register();
                    let target = operand.or(register.is_gpr64().then(|| Based(gpr(register), 0)));
                    if let Some(target) = target {
                        self.add_operands(position, ProbeKind::Target { key: key() }, [target]);
                    }
                }
                Flow::Syscall => {
                    let registers = [Gpr::RAX, Gpr::RDI, Gpr::RSI, Gpr::RDX];
                    self.add(position, ProbeKind::Syscall, registers);
                }
                Flow::Next if decoded.is_string_instruction() => {
                    self.add_string(position, &decoded, accesses);
                }
                _ => {}
            }
        }
    }

    fn add_string(&mut self, position: usize, decoded: &iced_x86::Instruction, accesses: Accesses) {
        let operands = decoded.op_kinds().filter_map(|kind| match kind {
            OpKind::MemoryESRDI => Some(Gpr::RDI),
            OpKind::MemorySegRSI => Some(Gpr::RSI),
            _ => None,
        });
        let operands = ArrayVec::<Gpr, 2>::from_iter(operands);
        // A search or a comparison may stop anywhere, so only its first elements are known.
        if decoded.has_rep_prefix() && accesses.stores {
            let kind = ProbeKind::Repetition {
                element_bytes: decoded.memory_size().size() as u8,
                operands: operands.len() as u8,
            };
            self.add(position, kind, [Gpr::RCX].into_iter().chain(operands));
        } else {
            for operand in operands {
                self.add(position, ProbeKind::Access, [operand]);
            }
        }
    }

    fn add(&mut self, position: usize, kind: ProbeKind, values: impl IntoIterator<Item = Gpr>) {
        self.add_operands(position, kind, values.into_iter().map(|it| Based(it, 0)));
    }

    fn add_operands(
        &mut self,
        position: usize,
        kind: ProbeKind,
        values: impl IntoIterator<Item = Operand>,
    ) {
        self.0.push(Probe {
            position,
            kind,
            values: values.into_iter().collect(),
        });
    }
}

/// The latest accesses of a block whose base register has not been written since.
#[derive(Default)]
struct Recent([Option<i32>; 16]);

impl Recent {
    /// The fields of one structure are mostly in one line, and a probe for each would be slow.
    fn has_line_of(&self, operand: Operand) -> bool {
        matches!(operand, Based(base, offset) if self.0[usize::from(base.0)]
            .is_some_and(|last| u64::from(last.abs_diff(offset)) < LINE_BYTES / 2))
    }

    fn note(&mut self, operand: Option<Operand>, decoded: &iced_x86::Instruction) {
        if let Some(operand @ Based(base, offset)) = operand
            && !self.has_line_of(operand)
        {
            self.0[usize::from(base.0)] = Some(offset);
        }
        let written = decoded.op0_register();
        if written.is_gpr() {
            self.0[written.full_register().number()] = None;
        }
    }
}

/// The operand in memory, unless it is taken to hit: a stack slot, a global or a thread-local.
fn modelled_operand(decoded: &iced_x86::Instruction) -> Option<Operand> {
    let register = |it: Register| it.is_gpr64().then(|| gpr(it));
    let (base, index) = (decoded.memory_base(), decoded.memory_index());
    let offset = decoded.memory_displacement32().cast_signed();
    if Accesses::of_operand(decoded) == Accesses::default()
        || matches!(decoded.memory_segment(), Register::FS | Register::GS)
    {
        return None;
    }
    match (register(base), register(index)) {
        (None | Some(Gpr::RSP), None) => None,
        (Some(base), None) => Some(Based(base, offset)),
        (base, Some(index)) => Some(Scaled {
            base,
            index,
            scale: decoded.memory_index_scale() as u8,
            offset,
        }),
    }
}

/// A key for the last of these instructions that does not depend on where its file is loaded.
fn key_of(block: &[Instruction]) -> u32 {
    const FNV_PRIME: u32 = 0x0100_0193;
    let last_two = || block.iter().rev().take(2);
    let in_page = last_two().next().map_or(0, |it| it.address % PAGE_BYTES);
    let bytes = last_two().flat_map(Instruction::bytes);
    let hash = bytes.fold(0, |hash: u32, it| {
        (hash ^ u32::from(*it)).wrapping_mul(FNV_PRIME)
    });
    hash >> 20 << 12 | in_page as u32
}

/// Writes the probes of one block. Whenever it is called, the scratch registers must have been saved.
pub(super) struct ProbeWriter<'a> {
    /// Those that are not written yet, and the number of the first.
    left: &'a [Probe],
    number: u32,
    has_any: bool,
    /// How much the block has written past the value log's cursor.
    bytes: i32,
}

impl<'a> ProbeWriter<'a> {
    pub fn new(probes: &'a [Probe], first_number: u32) -> Self {
        Self {
            left: probes,
            number: first_number,
            has_any: !probes.is_empty(),
            bytes: 0,
        }
    }

    pub fn has_code_at(&self, position: usize, is_last: bool) -> bool {
        self.has_any && (is_last || self.left.first().is_some_and(|it| it.position == position))
    }

    /// Writes what comes before an instruction. For the `last`, it returns the jump that is taken if the
    /// logs are full.
    pub fn write(
        &mut self,
        code: &mut Assembler,
        position: usize,
        last: Option<&Instruction>,
    ) -> Option<Site> {
        let mut direction = None;
        while let [probe, rest @ ..] = self.left
            && probe.position == position
        {
            let tag = match probe.kind {
                ProbeKind::Access => self.number,
                _ => self.number | SPECIAL_TAG,
            };
            if let ProbeKind::Direction { key } = probe.kind {
                direction = Some((self.number, key));
            }
            for value in &probe.values {
                self.log(code, *value, tag);
            }
            (self.left, self.number) = (rest, self.number + 1);
        }
        last.map(|last| self.commit(code, direction, last.flow))
    }

    fn log(&mut self, code: &mut Assembler, value: Operand, tag: u32) {
        let (register, used) = match value {
            Based(register, 0) if register != Gpr::R11 => (register, Scratch::R11),
            _ => {
                code.lea(Gpr::RCX, value);
                (Gpr::RCX, Scratch::BOTH)
            }
        };
        code.mov(Gpr::R11, Slot::ValueCursor);
        code.store(Based(Gpr::R11, self.bytes), register);
        code.store_constant(Based(Gpr::R11, self.bytes + 8), tag);
        used.restore(code);
        self.bytes += RECORD_BYTES;
    }

    fn commit(&self, code: &mut Assembler, direction: Option<(u32, u32)>, flow: Flow) -> Site {
        code.mov(Gpr::RCX, Slot::BranchCursor);
        if let (Some((number, key)), Flow::JumpIf { condition, .. }) = (direction, flow) {
            code.store_constant(Based(Gpr::RCX, 0), number);
            code.store_constant(Based(Gpr::RCX, 4), key);
            code.set_if(condition, Based(Gpr::RCX, 7));
            code.lea(Gpr::RCX, Based(Gpr::RCX, 8));
            code.store(Slot::BranchCursor, Gpr::RCX);
        }
        code.mov(Gpr::R11, Slot::ValueCursor);
        if self.bytes > 0 {
            code.lea(Gpr::R11, Based(Gpr::R11, self.bytes));
            code.store(Slot::ValueCursor, Gpr::R11);
        }
        // The fourth byte of this sum is 0 until the two logs together are full. That needs no flags.
        let starts = [Log::Values, Log::Branches].map(|it| code.layout.log(it));
        let sum = Scaled {
            base: Some(Gpr::RCX),
            index: Gpr::R11,
            scale: 1,
            offset: ((1 << 24) - LOG_BYTES).wrapping_sub(starts[0] + starts[1]) as i32,
        };
        code.lea(Gpr::RCX, sum);
        code.bswap_ecx();
        code.movzx_byte(Gpr::RCX, Gpr::RCX);
        let is_full = code.jump_later_unless_rcx_is_zero();
        Scratch::BOTH.restore(code);
        is_full
    }
}
