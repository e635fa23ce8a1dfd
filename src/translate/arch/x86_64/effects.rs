//! What an instruction does to memory, and what it costs when nothing misses.

use iced_x86::{Instruction, MemorySize, Mnemonic, OpKind};

/// Costs are in sixteenths of a cycle, because a CPU runs several simple instructions in one.
pub(super) const CYCLE: u32 = 16;

/// Whether an instruction reads memory, and whether it writes it. The stack counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Accesses {
    pub loads: bool,
    pub stores: bool,
}

impl Accesses {
    const NONE: Self = Self::new(false, false);
    const LOAD: Self = Self::new(true, false);
    const STORE: Self = Self::new(false, true);
    const BOTH: Self = Self::new(true, true);

    const fn new(loads: bool, stores: bool) -> Self {
        Self { loads, stores }
    }

    /// iced's own analysis would allocate, which the dispatcher must not.
    pub fn of(decoded: &Instruction) -> Self {
        use Mnemonic::*;
        let unnamed = match decoded.mnemonic() {
            Push | Pushf | Pushfq | Call | Maskmovq | Maskmovdqu | Vmaskmovdqu => Self::STORE,
            Movdir64b | Enqcmd | Stosb | Stosw | Stosd | Stosq | Insb | Insw | Insd => Self::STORE,
            Pop | Popf | Popfq | Ret | Leave => Self::LOAD,
            Xstore | Xstore_alt => Self::STORE,
            Umonitor => Self::LOAD,
            Xcryptcbc | Xcryptcfb | Xcryptctr | Xcryptecb | Xcryptofb | Ccs_encrypt => Self::BOTH,
            Xsha1 | Xsha256 | Xsha512 | Xsha512_alt | Ccs_hash | Rstorssp => Self::BOTH,
            Enter => Self::new(decoded.immediate8_2nd() % 32 > 1, true),
            Movsb | Movsw | Movsd | Movsq if decoded.is_string_instruction() => Self::BOTH,
            _ if decoded.is_string_instruction() => Self::LOAD,
            _ => Self::NONE,
        };
        let named = Self::of_operand(decoded);
        Self::new(unnamed.loads | named.loads, unnamed.stores | named.stores)
    }

    /// What it does to the operand in memory that it names, if it has one.
    #[rustfmt::skip]
    pub fn of_operand(decoded: &Instruction) -> Self {
        use Mnemonic::*;
        let position = (0..decoded.op_count()).position(|at| decoded.op_kind(at) == OpKind::Memory);
        match (position, decoded.mnemonic()) {
            (None, _)
            | (_, Lea | Nop | Reservednop | Cldemote | Bndcl | Bndcn | Bndcu | Bndmk | Prefetch | Prefetchw
                | Prefetchwt1 | Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchit0
                | Prefetchit1 | Clflush | Clflushopt | Clwb) => Self::NONE,
            (Some(1..), _)
            | (_, Cmp | Test | Bt | Push | Call | Jmp | Mul | Imul | Div | Idiv | Xlatb | Verr | Verw
                | Ldmxcsr | Vldmxcsr | Fxrstor | Fxrstor64 | Xrstor | Xrstor64 | Ldtilecfg | Ptwrite
                | Fld | Fild | Fbld | Fldcw | Fldenv | Frstor | Fadd | Fiadd | Fsub | Fisub | Fsubr
                | Fisubr | Fmul | Fimul | Fdiv | Fidiv | Fdivr | Fidivr | Fcom | Fcomp | Ficom
                | Ficomp | Aesencwide128kl | Aesencwide256kl | Aesdecwide128kl | Aesdecwide256kl) => Self::LOAD,
            (_, Add | Adc | Sub | Sbb | And | Or | Xor | Inc | Dec | Neg | Not | Shl | Sal | Shr | Sar
                | Rol | Ror | Rcl | Rcr | Shld | Shrd | Bts | Btr | Btc | Xchg | Xadd | Cmpxchg
                | Cmpxchg8b | Cmpxchg16b | Xsave | Xsave64 | Xsaveopt | Xsaveopt64 | Aadd | Aand | Aor
                | Axor | Cmpbexadd | Cmpbxadd | Cmplexadd | Cmplxadd | Cmpnbexadd | Cmpnbxadd
                | Cmpnlexadd | Cmpnlxadd | Cmpnoxadd | Cmpnpxadd | Cmpnsxadd | Cmpnzxadd | Cmpoxadd
                | Cmppxadd | Cmpsxadd | Cmpzxadd) => Self::BOTH,
            _ => Self::STORE,
        }
    }
}

/// Saved counts depend on these figures, and docs/models.md lists them.
#[rustfmt::skip]
pub(super) fn cost(decoded: &Instruction, accesses: Accesses) -> u32 {
    use Mnemonic::*;
    const SIMPLE: u32 = 4;
    const LOAD: u32 = 2;
    const STORE: u32 = 4;
    const BRANCH: u32 = 8;
    let is_wide = decoded.op0_register().is_gpr64()
        || matches!(decoded.memory_size(), MemorySize::UInt64 | MemorySize::Int64);
    let is_atomic = decoded.has_lock_prefix() || (decoded.mnemonic() == Xchg && accesses.stores);
    let own = match decoded.mnemonic() {
        _ if is_atomic => 18 * CYCLE,
        _ if decoded.is_string_instruction() && decoded.has_rep_prefix() => 20 * CYCLE,
        _ if decoded.is_vsib() => 8 * CYCLE,
        _ if decoded.flow_control() != iced_x86::FlowControl::Next => BRANCH,
        // Padding comes and goes with the layout.
        Nop | Endbr64 => 0,
        Mul | Imul | Mulx | Mulss | Mulsd | Vmulss | Vmulsd | Addss | Addsd | Vaddss | Vaddsd | Subss
        | Subsd | Vsubss | Vsubsd | Crc32 | Pclmulqdq | Vpclmulqdq => CYCLE,
        Div | Idiv => if is_wide { 14 * CYCLE } else { 10 * CYCLE },
        Divss | Divps | Vdivss | Vdivps | Sqrtss | Sqrtps | Vsqrtss | Vsqrtps => 6 * CYCLE,
        Divsd | Divpd | Vdivsd | Vdivpd | Fdiv | Fdivp | Fdivr | Fdivrp => 8 * CYCLE,
        Sqrtsd | Sqrtpd | Vsqrtsd | Vsqrtpd | Fsqrt => 12 * CYCLE,
        Lfence | Sfence => 10 * CYCLE,
        Mfence | Rdtsc | Rdtscp | Rdpmc | Fprem | Fprem1 | Clflush => 35 * CYCLE,
        Pause => 60 * CYCLE,
        Cpuid | Rdrand | Rdseed | Fsin | Fcos | Fsincos | Fptan | Fpatan | Fyl2x | F2xm1 | Fxsave
        | Fxsave64 | Fxrstor | Fxrstor64 | Xsave | Xsavec | Xsaveopt | Xrstor => 100 * CYCLE,
        _ => SIMPLE,
    };
    own + u32::from(accesses.loads) * LOAD + u32::from(accesses.stores) * STORE
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, OpAccess};

    use super::*;
    use crate::translate::arch::x86_64::scratch::tests::encodings;

    #[test]
    fn loads_and_stores_are_those_of_iceds_full_analysis() {
        use FlowControl::{Exception, Interrupt, Return, XbeginXabortXend};
        use OpAccess::{CondRead, CondWrite, Read, ReadCondWrite, ReadWrite, Write};
        let mut factory = InstructionInfoFactory::new();
        let (mut accessing, mut wrong) = (BTreeSet::new(), BTreeSet::new());
        for bytes in encodings() {
            let decoded = Decoder::new(64, &bytes, DecoderOptions::AMD).decode();
            let has_no_copy = match decoded.flow_control() {
                Exception | Interrupt | XbeginXabortXend => true,
                Return => decoded.mnemonic() != Mnemonic::Ret,
                _ => decoded.is_privileged(),
            };
            if has_no_copy {
                continue;
            }
            let memory = factory.info(&decoded).used_memory();
            let has = |kinds: [OpAccess; 4]| memory.iter().any(|it| kinds.contains(&it.access()));
            let expected = Accesses {
                loads: has([Read, CondRead, ReadWrite, ReadCondWrite]),
                stores: has([Write, CondWrite, ReadWrite, ReadCondWrite]),
            };
            accessing.extend((expected != Accesses::NONE).then_some(decoded.mnemonic()));
            wrong.extend(
                (Accesses::of(&decoded) != expected)
                    .then(|| (decoded.mnemonic(), expected.loads, expected.stores)),
            );
        }
        assert_eq!(wrong, BTreeSet::new());
        assert!(accessing.len() > 900, "{}", accessing.len());
    }
}
