//! Which instructions the [proxy](super::proxy) can run, and how.

use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, EncodingKind, FlowControl, Instruction,
    InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

#[derive(Clone, Copy)]
pub enum Operation {
    Nothing,
    /// Runs a copy whose memory operand, if it has one, is the proxy's buffer.
    Copy {
        stub: u64,
        loads: bool,
        stores: bool,
    },
    /// The stub sets the buffer's first byte if the branch is taken.
    Branch {
        stub: u64,
    },
    Lea,
    Push,
    Pop,
    Jump,
    Call,
    Return,
}

/// Machine code with one memory operand at most, whose 32-bit displacement is left out between the two.
pub struct Template<'a> {
    pub head: Vec<u8>,
    pub tail: Option<&'a [u8]>,
}

/// These use only their operands, general registers and the status flags, and only memory can make them fault.
#[rustfmt::skip]
const COPIED: &[Mnemonic] = {
    use Mnemonic::*;
    &[
        Mov, Movzx, Movsx, Movsxd, Add, Adc, Sub, Sbb, And, Or, Xor, Cmp, Test, Inc, Dec, Neg, Not, Shl,
        Shr, Sar, Rol, Ror, Imul, Mul, Cdq, Cdqe, Cqo, Bsf, Bsr, Tzcnt, Movups, Movaps, Movdqu, Movdqa,
        Movq, Movd, Xorps, Pxor, Pand, Por, Paddq, Psubq, Pshufd, Punpcklqdq, Pcmpeqb, Pcmpeqd, Pmovmskb,
    ]
};

/// `None` leaves the instruction to the guest. `assemble` returns the address of a stub that runs a template.
pub fn decode(
    bytes: &[u8],
    address: u64,
    assemble: impl FnOnce(Template<'_>) -> Option<u64>,
) -> Option<(Instruction, Operation)> {
    let mut decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
    let instruction = decoder.decode();
    let is_plain = |operand| match instruction.op_kind(operand) {
        OpKind::Register => {
            let register = instruction.op_register(operand);
            register.is_gpr() || register.is_xmm()
        }
        OpKind::Memory => [instruction.memory_base(), instruction.memory_index()]
            .iter()
            .all(|it| it.is_gpr64() || matches!(it, Register::None | Register::RIP)),
        _ => true,
    };
    if instruction.encoding() != EncodingKind::Legacy
        || instruction.has_lock_prefix()
        || !(0..instruction.op_count()).all(is_plain)
    {
        return None;
    }
    let on_word = instruction.op0_register().is_gpr64();
    let is_near = instruction.op0_kind() == OpKind::NearBranch64
        || on_word
        || instruction.memory_size().size() == 8;
    let is_conditional_move = instruction.condition_code() != ConditionCode::None
        && instruction.flow_control() == FlowControl::Next;
    let operation = match instruction.mnemonic() {
        Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Lfence => Operation::Nothing,
        Mnemonic::Lea if on_word || instruction.op0_register().is_gpr32() => Operation::Lea,
        Mnemonic::Push if on_word => Operation::Push,
        Mnemonic::Pop if on_word => Operation::Pop,
        Mnemonic::Jmp if is_near => Operation::Jump,
        Mnemonic::Call if is_near => Operation::Call,
        Mnemonic::Ret if instruction.op_count() == 0 => Operation::Return,
        _ if instruction.is_jcc_short_or_near() => {
            // `setcc` numbers the conditions as iced does, but from 0.
            let setcc = 0x90 + instruction.condition_code() as u8 - 1;
            let stub = assemble(Template {
                head: vec![0x0f, setcc, RIP_RELATIVE],
                tail: Some(&[]),
            })?;
            Operation::Branch { stub }
        }
        mnemonic if COPIED.contains(&mnemonic) || is_conditional_move => {
            let bytes = &bytes[..instruction.len()];
            let mut factory = InstructionInfoFactory::new();
            let access = (factory.info(&instruction).used_memory().first()).map(|it| it.access());
            let template = match instruction.op_kinds().any(|kind| kind == OpKind::Memory) {
                true => redirected(
                    bytes,
                    decoder.get_constant_offsets(&instruction).immediate_size(),
                )?,
                false => Template {
                    head: bytes.to_vec(),
                    tail: None,
                },
            };
            Operation::Copy {
                stub: assemble(template)?,
                loads: access.is_some_and(|it| it != OpAccess::Write),
                stores: access.is_some_and(|it| !matches!(it, OpAccess::Read | OpAccess::CondRead)),
            }
        }
        _ => return None,
    };
    Some((instruction, operation))
}

/// The ModRM bits of `[rip + displacement]`.
const RIP_RELATIVE: u8 = 0b00_000_101;

/// The same instruction on a RIP-relative operand.
fn redirected(bytes: &[u8], immediate_bytes: usize) -> Option<Template<'_>> {
    const FS: u8 = 0x64;
    const REGISTER_FIELD: u8 = 0b00_111_000;
    let is_prefix = |byte: &u8| matches!(*byte, 0x40..=0x4f | 0x66 | 0xf2 | 0xf3 | FS);
    let opcode = bytes.iter().position(|byte| !is_prefix(byte))?;
    let modrm = match bytes[opcode] {
        // Other prefixes, and the moves that have no ModRM byte.
        0x26 | 0x2e | 0x36 | 0x3e | 0x65 | 0x67 | 0xa0..=0xa3 => return None,
        0x0f => opcode + 2,
        _ => opcode + 1,
    };
    let mut head = Vec::from_iter(bytes[..opcode].iter().copied().filter(|it| *it != FS));
    head.extend(&bytes[opcode..modrm]);
    head.push(bytes[modrm] & REGISTER_FIELD | RIP_RELATIVE);
    Some(Template {
        head,
        tail: Some(&bytes[bytes.len() - immediate_bytes..]),
    })
}
