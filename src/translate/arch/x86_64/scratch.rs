//! The *scratch* registers, `rcx` and `r11`, which the copies of calls, returns and look-ups use.
//!
//! A block saves one whenever it may have changed it, so between blocks their slots are
//! always current, and a branch only has to restore them. If each branch saved them too, that store
//! would wait for the last branch's load, and the whole program would be one chain of such waits.

use std::ops::BitOrAssign;

use iced_x86::{EncodingKind, Mnemonic, Register};

use super::assembler::Assembler;
use super::registers::{Gpr, Saved};

/// A set of scratch registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Scratch(u8);

impl Scratch {
    const NONE: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const R11: Self = Self(2);
    pub const BOTH: Self = Self(3);

    /// The set may be too large. The instruction must not be a branch.
    pub(super) fn written_by(decoded: &iced_x86::Instruction) -> Self {
        let mnemonic = decoded.mnemonic();
        let repeats = decoded.has_rep_prefix() | decoded.has_repne_prefix();
        let mut written = Self::RCX.only_if(repeats | writes_rcx_unnamed(mnemonic));
        let writes_sources = matches!(mnemonic, Mnemonic::Xchg | Mnemonic::Xadd)
            || decoded.encoding() != EncodingKind::Legacy;
        for operand in 0..if writes_sources { 3 } else { 1 } {
            let register = decoded.op_register(operand).full_register();
            written |= Self::RCX.only_if(register == Register::RCX);
            written |= Self::R11.only_if(register == Register::R11);
        }
        // A store after these would keep the CPU from fusing them with the jump.
        written.only_if(!matches!(mnemonic, Mnemonic::Cmp | Mnemonic::Test))
    }

    pub fn save(self, code: &mut Assembler) {
        if self.includes(Self::RCX) {
            code.store(Saved::Rcx, Gpr::RCX);
        }
        if self.includes(Self::R11) {
            code.store(Saved::R11, Gpr::R11);
        }
    }

    pub fn restore(self, code: &mut Assembler) {
        if self.includes(Self::RCX) {
            code.mov(Gpr::RCX, Saved::Rcx);
        }
        if self.includes(Self::R11) {
            code.mov(Gpr::R11, Saved::R11);
        }
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    fn only_if(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOrAssign for Scratch {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// VMware answers an `in` on one port in several registers.
fn writes_rcx_unnamed(mnemonic: Mnemonic) -> bool {
    use Mnemonic::{
        Cpuid, Enclu, In, Pcmpestri, Pcmpestri64, Pcmpistri, Rdtscp, Vpcmpestri, Vpcmpestri64,
        Vpcmpistri,
    };
    matches!(
        mnemonic,
        Cpuid
            | Enclu
            | In
            | Rdtscp
            | Pcmpestri
            | Pcmpestri64
            | Pcmpistri
            | Vpcmpestri
            | Vpcmpestri64
            | Vpcmpistri
    )
}

#[cfg(test)]
pub(super) mod tests {
    use std::collections::BTreeSet;

    use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, OpAccess};

    use super::*;

    /// iced's full analysis is the reference. It is too slow for the translator.
    #[test]
    fn no_write_to_a_scratch_register_is_overlooked() {
        let mut factory = InstructionInfoFactory::new();
        let (mut writers, mut overlooked) = (BTreeSet::new(), BTreeSet::new());
        for bytes in encodings() {
            let decoded = Decoder::new(64, &bytes, DecoderOptions::AMD).decode();
            if decoded.flow_control() != FlowControl::Next || decoded.is_privileged() {
                continue;
            }
            for used in factory.info(&decoded).used_registers() {
                let scratch = match used.register().full_register() {
                    _ if matches!(used.access(), OpAccess::Read | OpAccess::CondRead) => continue,
                    Register::RCX => Scratch::RCX,
                    Register::R11 => Scratch::R11,
                    _ => continue,
                };
                writers.insert(decoded.mnemonic());
                if !Scratch::written_by(&decoded).includes(scratch) {
                    overlooked.insert(decoded.mnemonic());
                }
            }
        }
        assert_eq!(overlooked, BTreeSet::new());
        assert!(writers.len() > 150, "{writers:?}");
    }

    /// Every opcode, with prefixes and operands that name the two registers in each field, or neither.
    pub fn encodings() -> impl Iterator<Item = Vec<u8>> {
        let mut starts = Vec::new();
        for prefix in [&[][..], &[0x66], &[0xf2], &[0xf3]] {
            for rex in [&[][..], &[0x4d]] {
                let maps = [&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];
                starts.extend(maps.map(|map| [prefix, rex, map].concat()));
            }
        }
        // VEX and EVEX, with `rcx` or nothing in the extra operand.
        for fields in [0x70, 0x78, 0xf8].into_iter().flat_map(|it| it..it + 4) {
            starts.extend((1..4).map(|map| vec![0xc4, 0xe0 | map, fields]));
            starts.extend([1, 3, 5].map(|map| vec![0x62, 0xf0 | map, fields | 4, 8]));
        }
        let opcodes = (starts.into_iter())
            .flat_map(|start| (0..=255).map(move |opcode| [&start[..], &[opcode]].concat()));
        opcodes.flat_map(|opcode| {
            // In these groups, the whole byte picks the instruction.
            let is_group = matches!(opcode[..], [.., 0x0f, 0x01 | 0xa6 | 0xa7]);
            let operands = (0..=255_u8)
                .filter(move |it| is_group || [0x08, 0xdb].contains(it) || it & 0xc7 == 0xc1);
            operands.map(move |modrm| [&opcode[..], &[modrm], &[0; 8]].concat())
        })
    }
}
