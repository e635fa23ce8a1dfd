//! What the rig needs to know about one instruction.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Plain,
    Syscall,
    Breakpoint,
    Rdpmc,
    Cpuid,
    /// A `cpuid` that was patched to trap, and is answered for the simulated machine.
    PosedCpuid,
    Serialize,
    Mfence,
    Lfence,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Instruction {
    pub kind: Kind,
    pub length: u64,
    pub branches: bool,
    pub loads: bool,
    pub stores: bool,
    pub locked: bool,
}

impl Instruction {
    /// `syscall` and `cpuid`, which are two bytes long and touch no memory.
    pub fn short(kind: Kind) -> Self {
        Self {
            kind,
            length: 2,
            ..Self::default()
        }
    }

    pub fn decode(bytes: &[u8]) -> Self {
        use OpAccess::{CondRead, CondWrite, Read, ReadCondWrite, ReadWrite, Write};
        let decoded = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
        let mut factory = InstructionInfoFactory::new();
        let memory = factory.info(&decoded).used_memory();
        let accesses = |kinds: [OpAccess; 4]| memory.iter().any(|it| kinds.contains(&it.access()));
        let swaps_memory = decoded.mnemonic() == Mnemonic::Xchg
            && decoded.op_kinds().any(|kind| kind == OpKind::Memory);
        Self {
            kind: match decoded.mnemonic() {
                Mnemonic::Syscall => Kind::Syscall,
                Mnemonic::Int3 => Kind::Breakpoint,
                Mnemonic::Rdpmc => Kind::Rdpmc,
                Mnemonic::Cpuid => Kind::Cpuid,
                Mnemonic::Serialize => Kind::Serialize,
                Mnemonic::Mfence => Kind::Mfence,
                Mnemonic::Lfence => Kind::Lfence,
                _ => Kind::Plain,
            },
            length: decoded.len() as u64,
            branches: decoded.flow_control() != FlowControl::Next,
            loads: accesses([Read, CondRead, ReadWrite, ReadCondWrite]),
            stores: accesses([Write, CondWrite, ReadWrite, ReadCondWrite]),
            locked: decoded.has_lock_prefix() || swaps_memory,
        }
    }
}
