//! One instruction, reduced to what rewriting needs to know.

use iced_x86::{
    Code, Decoder, DecoderError, DecoderOptions, FlowControl, Mnemonic, OpKind, Register,
};

use super::registers::Gpr;
use super::scratch::Scratch;
use crate::translate::host::NoCopy;
use crate::translate::weights::{Class, Operation};

pub(crate) const MAX_LENGTH: usize = 15;
pub(super) const CPUID: [u8; 2] = [0x0f, 0xa2];
pub(super) const XGETBV: [u8; 3] = [0x0f, 0x01, 0xd0];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub address: u64,
    bytes: [u8; MAX_LENGTH],
    length: u8,
    pub flow: Flow,
    pub operation: Operation,
    /// Whether it sets the flags without reading them, so that code just before it may clobber them.
    pub overwrites_flags: bool,
    /// Whether it reads the flags, or may fault and so show them to a handler.
    pub needs_flags: bool,
    pub(super) rip_operand: Option<RipOperand>,
    /// An address that it may put in a register or in memory.
    pub constant: Option<u64>,
    pub may_write_memory: bool,
    pub(super) may_write: Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Jump(u64),
    /// `condition` is the low four bits of the opcode.
    JumpIf {
        condition: u8,
        target: u64,
    },
    /// `loop` or `jrcxz`, which have only an 8-bit displacement.
    JumpOnRcx(u64),
    Call(u64),
    IndirectJump,
    IndirectCall,
    Return {
        extra_bytes: u16,
    },
    Syscall,
}

impl Flow {
    fn class(self) -> Class {
        match self {
            Self::Next => Class::Plain,
            Self::Jump(_) | Self::JumpIf { .. } | Self::JumpOnRcx(_) | Self::IndirectJump => {
                Class::Jump
            }
            Self::Call(_) | Self::IndirectCall => Class::Call,
            Self::Return { .. } => Class::Return,
            Self::Syscall => Class::Syscall,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RipOperand {
    pub target: u64,
    /// The offset of the displacement. The ModRM byte is just before it.
    pub displacement_at: u8,
    /// Whether the sum is cut to 32 bits, which rules out moving the displacement.
    pub is_narrow: bool,
    pub purpose: Purpose,
}

/// The uses of a RIP-relative operand that need no spare register when it is out of reach.
#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    /// A 64-bit `lea`.
    Address(Gpr),
    /// A 64-bit `mov` from memory.
    Load(Gpr),
    Other,
}

/// iced allocates its tables on first use, which must not be in the dispatcher.
pub(crate) fn build_decoder_tables() {
    let _ = std::hint::black_box(Instruction::decode(0, &[0x90]));
}

/// AMD's rules make a branch with an operand-size prefix a 16-bit one, which is then refused. Intel
/// ignores the prefix, so this is safe on both.
pub(super) const OPTIONS: u32 = DecoderOptions::AMD;

/// Bytes of code, with room to copy a whole [`MAX_LENGTH`] from the start of any instruction.
pub(crate) struct Window([u8; Self::BYTES + MAX_LENGTH]);

impl Default for Window {
    fn default() -> Self {
        Self([0; Self::BYTES + MAX_LENGTH])
    }
}

impl Window {
    /// Enough for most blocks. Setting up a decoder costs as much as using it several times.
    pub const BYTES: usize = 64;

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.0[..Self::BYTES]
    }

    /// Whether the first instruction is longer than `length`.
    pub fn is_cut_short(&self, length: usize) -> bool {
        self.decode(0, length, |_| Ok(Some(()))) == Err(NoCopy::Unreadable)
    }

    /// Hands `visit` the instructions of the first `length` bytes, until it has a result.
    /// [`NoCopy::Unreadable`] means that they end before the next instruction does.
    #[inline]
    pub fn decode<T>(
        &self,
        address: u64,
        length: usize,
        mut visit: impl FnMut(&Instruction) -> Result<Option<T>, NoCopy>,
    ) -> Result<T, NoCopy> {
        let Ok(decoder) = &mut Decoder::try_with_ip(64, &self.0[..length], address, OPTIONS) else {
            return Err(NoCopy::Untranslatable);
        };
        let mut decoded = iced_x86::Instruction::default();
        loop {
            let bytes = self.0[decoder.position()..].first_chunk();
            decoder.decode_out(&mut decoded);
            match decoder.last_error() {
                DecoderError::None => {}
                DecoderError::NoMoreBytes => return Err(NoCopy::Unreadable),
                _ => return Err(NoCopy::Untranslatable),
            }
            let rip_operand = decoded.is_ip_rel_memory_operand().then(|| RipOperand {
                target: decoded.ip_rel_memory_address(),
                displacement_at: decoder.get_constant_offsets(&decoded).displacement_offset() as u8,
                is_narrow: decoded.memory_base() == Register::EIP,
                purpose: purpose(&decoded),
            });
            let needs_flags = decoded.rflags_read() != 0 || may_fault(&decoded);
            let flow = flow(&decoded).ok_or(NoCopy::Untranslatable)?;
            let instruction = Instruction {
                address: decoded.ip(),
                bytes: *bytes.ok_or(NoCopy::Unreadable)?,
                length: decoded.len() as u8,
                flow,
                operation: Operation {
                    class: flow.class(),
                    ..Operation::default()
                },
                overwrites_flags: !needs_flags && overwrites_flags(&decoded),
                needs_flags,
                rip_operand,
                constant: constant(&decoded),
                may_write_memory: may_write_memory(&decoded),
                may_write: Scratch::written_by(&decoded),
            };
            if let Some(found) = visit(&instruction)? {
                return Ok(found);
            }
        }
    }
}

impl Instruction {
    /// `bytes` must be no longer than [`MAX_LENGTH`].
    fn decode(address: u64, bytes: &[u8]) -> Result<Self, NoCopy> {
        let mut window = Window::default();
        window.0[..bytes.len()].copy_from_slice(bytes);
        window.decode(address, bytes.len(), |only| Ok(Some(*only)))
    }

    /// Its bytes, followed by others. A copy of a fixed length is much quicker.
    pub(super) fn padded_bytes(&self) -> &[u8; MAX_LENGTH] {
        &self.bytes
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }

    pub fn identifies_cpu(&self) -> bool {
        self.bytes() == CPUID || self.bytes() == XGETBV
    }

    /// This instruction with a register that it does not use in place of `rip` and the displacement.
    pub(super) fn based_on_spare_register(&self, operand: RipOperand) -> Option<(Self, Gpr)> {
        const BASE_AND_DISP32: u8 = 0b10_000_000;
        const REGISTER_FIELD: u8 = 0b00_111_000;
        // No instruction with a ModRM memory operand uses rsi, rdi or rbp without naming it, and
        // none names more than two. A prefix bit may turn them into r14, r15 and r13.
        [0b110, 0b111, 0b101].into_iter().find_map(|base| {
            let mut based = *self;
            let at = usize::from(operand.displacement_at);
            let [modrm, displacement @ ..] = based.bytes.get_mut(at.checked_sub(1)?..at + 4)?
            else {
                return None;
            };
            *modrm = BASE_AND_DISP32 | *modrm & REGISTER_FIELD | base;
            displacement.fill(0);
            let decoded = Decoder::try_new(64, based.bytes(), OPTIONS)
                .as_mut()
                .ok()?
                .decode();
            let base = decoded.memory_base().full_register();
            (base.is_gpr64() && !names(&decoded, base)).then(|| (based, gpr(base)))
        })
    }

    /// For an indirect branch, the `mov r11, ...` that loads its target.
    pub(super) fn target_load(&self) -> Option<Self> {
        const GROUP_5: u8 = 0xff;
        let opcode_at = self.bytes().iter().position(|byte| *byte == GROUP_5)?;
        let (prefixes, [_, modrm, rest @ ..]) = self.bytes().split_at(opcode_at) else {
            return None;
        };
        let mut load = arrayvec::ArrayVec::<u8, MAX_LENGTH>::new();
        load.extend(
            prefixes
                .iter()
                .rfind(|byte| matches!(byte, 0x64 | 0x65))
                .copied(),
        );
        load.extend(prefixes.iter().find(|byte| **byte == 0x67).copied());
        // A REX prefix counts only if it comes last. Its X and B bits belong to the operand.
        let rex = prefixes.last().filter(|byte| matches!(byte, 0x40..=0x4f));
        load.extend([
            0x4c | rex.map_or(0, |rex| rex & 0b11),
            0x8b,
            modrm & 0b11_000_111 | 3 << 3,
        ]);
        load.try_extend_from_slice(rest).ok()?;
        // It ends where the branch does, so that a RIP-relative operand means the same.
        Self::decode(self.end().wrapping_sub(load.len() as u64), &load).ok()
    }
}

/// The class of the instruction that `bytes` start with, even one that has no copy or that iced does
/// not know. Only a 64-bit system call is a [`Class::Syscall`].
pub(crate) fn class_in_place(bytes: &[u8; MAX_LENGTH]) -> Class {
    use Mnemonic::{Int1, Int3};
    if let Ok(known) = Instruction::decode(0, bytes) {
        return known.operation.class;
    }
    let decoded = Decoder::new(64, bytes, OPTIONS).decode();
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf2 | 0xf3);
    let is_branch = match bytes[bytes.iter().take_while(is_prefix).count()..] {
        // These are the branches that can have APX's prefix. No other extension has added any.
        [
            0xd5,
            ..0x80,
            0xa1 | 0xc2 | 0xc3 | 0xca | 0xcb | 0xcd | 0xcf,
            ..,
        ] => true,
        [0xd5, ..0x80, 0xff, modrm, ..] => matches!(modrm >> 3 & 7, 2..=5),
        _ if matches!(decoded.mnemonic(), Int1 | Int3) => false,
        _ => !matches!(
            decoded.flow_control(),
            FlowControl::Next | FlowControl::Exception | FlowControl::XbeginXabortXend
        ),
    };
    if is_branch { Class::Jump } else { Class::Plain }
}

/// `None` for what cannot run from a copy: traps, far branches, transactions and the like.
fn flow(decoded: &iced_x86::Instruction) -> Option<Flow> {
    // `ud2` faults in a copy as any instruction may. WebAssembly runtimes trap with it.
    if decoded.flow_control() == FlowControl::Next || decoded.code() == Code::Ud2 {
        return Some(Flow::Next);
    }
    let target = decoded.near_branch64();
    let is_near_64 = decoded.op_count() > 0 && decoded.op0_kind() == OpKind::NearBranch64;
    Some(match decoded.code() {
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => Flow::Jump(target),
        Code::Call_rel32_64 => Flow::Call(target),
        Code::Jmp_rm64 => Flow::IndirectJump,
        Code::Call_rm64 => Flow::IndirectCall,
        Code::Retnq => Flow::Return { extra_bytes: 0 },
        Code::Retnq_imm16 => Flow::Return {
            extra_bytes: decoded.immediate16(),
        },
        Code::Syscall => Flow::Syscall,
        _ if is_near_64 && decoded.is_jcc_short_or_near() => Flow::JumpIf {
            // iced numbers the conditions as the opcodes do, after a first one for "none".
            condition: decoded.condition_code() as u8 - 1,
            target,
        },
        _ if is_near_64 && (decoded.is_loop() || decoded.is_loopcc() || decoded.is_jcx_short()) => {
            Flow::JumpOnRcx(target)
        }
        _ => return None,
    })
}

/// Shifts may leave the flags alone, and CPUs keep some of those that a manual calls undefined after a
/// multiplication or a bit scan. All clear AF after a logical operation.
fn overwrites_flags(decoded: &iced_x86::Instruction) -> bool {
    use Mnemonic::{Add, And, Cmp, Neg, Or, Popcnt, Ptest, Sub, Test, Vptest, Xor};
    matches!(
        decoded.mnemonic(),
        Add | Sub | Cmp | Neg | And | Or | Xor | Test | Popcnt | Ptest | Vptest
    )
}

/// A push or a call can fault too, but only on a stack that has overflowed.
fn may_fault(decoded: &iced_x86::Instruction) -> bool {
    match decoded.mnemonic() {
        Mnemonic::Lea | Mnemonic::Nop => false,
        Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Ud2 => true,
        _ => {
            decoded.is_string_instruction()
                || (0..decoded.op_count()).any(|at| decoded.op_kind(at) == OpKind::Memory)
        }
    }
}

/// Whether a register operand is all or part of `register`.
fn names(decoded: &iced_x86::Instruction, register: Register) -> bool {
    (0..decoded.op_count()).any(|at| {
        decoded.op_kind(at) == OpKind::Register
            && decoded.op_register(at).full_register() == register
    })
}

fn purpose(decoded: &iced_x86::Instruction) -> Purpose {
    let destination = gpr(decoded.op0_register());
    match decoded.code() {
        Code::Lea_r64_m => Purpose::Address(destination),
        Code::Mov_r64_rm64 if !decoded.has_segment_prefix() && destination != Gpr::RSP => {
            Purpose::Load(destination)
        }
        _ => Purpose::Other,
    }
}

fn constant(decoded: &iced_x86::Instruction) -> Option<u64> {
    match decoded.code() {
        Code::Lea_r64_m if decoded.is_ip_rel_memory_operand() => {
            Some(decoded.ip_rel_memory_address())
        }
        Code::Mov_r64_imm64 | Code::Mov_rm64_imm32 | Code::Mov_r32_imm32 => {
            decoded.try_immediate(1).ok()
        }
        _ => None,
    }
}

/// The answer errs towards yes. An instruction that writes to an operand in memory has that one first.
fn may_write_memory(decoded: &iced_x86::Instruction) -> bool {
    use Mnemonic::{Clzero, Enqcmd, Enqcmds, Movdir64b};
    (decoded.op_count() > 0 && decoded.op0_kind() != OpKind::Register)
        || decoded.is_stack_instruction()
        || matches!(decoded.mnemonic(), Clzero | Movdir64b | Enqcmd | Enqcmds)
}

pub(super) fn gpr(register: Register) -> Gpr {
    Gpr(register.number() as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instruction_with_no_copy_is_a_branch_only_if_it_branches() {
        for (name, start, class) in [
            ("syscall", &[0x0f, 0x05][..], Class::Syscall),
            ("int 0x80", &[0xcd, 0x80], Class::Jump),
            ("iretq", &[0x48, 0xcf], Class::Jump),
            ("int3", &[0xcc], Class::Plain),
            ("xend", &[0x0f, 0x01, 0xd5], Class::Plain),
            ("add r16, rax", &[0xd5, 0x18, 0x01, 0xc0], Class::Plain),
            ("inc r16", &[0xd5, 0x18, 0xff, 0xc0], Class::Plain),
            (
                "add r16, rax, rbx",
                &[0x62, 0xf4, 0xfc, 0x10, 0x01, 0xd8],
                Class::Plain,
            ),
            (
                "notrack jmp r16",
                &[0x3e, 0xd5, 0x10, 0xff, 0xe0],
                Class::Jump,
            ),
            ("jmpabs", &[0xd5, 0x00, 0xa1], Class::Jump),
        ] {
            let bytes = std::array::from_fn(|at| start.get(at).copied().unwrap_or(0));
            assert_eq!(class_in_place(&bytes), class, "{name}");
        }
    }
}
