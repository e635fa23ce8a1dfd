//! Which instructions can run from any state, given an operand in the machine's data.

use std::arch::is_x86_feature_detected as has;

use iced_x86::{
    CpuidFeature as Feature, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

fn is_available(feature: Feature) -> bool {
    use Feature::*;
    match feature {
        INTEL8086 | INTEL186 | INTEL386 | INTEL486 | X64 | CMOV | CX8 | MULTIBYTENOP | CET_IBT => {
            true
        }
        FPU | FPU287 | FPU387 | MMX | SSE | SSE2 => true,
        SSE3 => has!("sse3"),
        SSSE3 => has!("ssse3"),
        SSE4_1 => has!("sse4.1"),
        SSE4_2 => has!("sse4.2"),
        CMPXCHG16B => has!("cmpxchg16b"),
        POPCNT => has!("popcnt"),
        LZCNT => has!("lzcnt"),
        MOVBE => has!("movbe"),
        ADX => has!("adx"),
        AES => has!("aes"),
        SHA => has!("sha"),
        PCLMULQDQ => has!("pclmulqdq"),
        BMI1 => has!("bmi1"),
        BMI2 => has!("bmi2"),
        AVX => has!("avx"),
        AVX2 => has!("avx2"),
        FMA => has!("fma"),
        F16C => has!("f16c"),
        AVX512F => has!("avx512f"),
        AVX512VL => has!("avx512vl"),
        AVX512BW => has!("avx512bw"),
        AVX512DQ => has!("avx512dq"),
        _ => false,
    }
}

pub fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

pub fn writes(instruction: &Instruction, register: Register) -> bool {
    let mut factory = InstructionInfoFactory::new();
    (factory.info(instruction).used_registers().iter()).any(|used| {
        used.register().full_register() == register
            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    })
}

/// It neither branches nor faults, moves no stack, and touches no memory but its one operand.
pub fn is_harmless(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let has_operand = has_memory_operand(instruction);
    let is_wayward = match instruction.mnemonic() {
        Div | Idiv | Cpuid | Xlatb | Ldmxcsr | Vldmxcsr | Fldcw | Fldenv | Fnstenv | Fnsave
        | Frstor => true,
        // AMD faults on some of these.
        Reservednop => true,
        Lfs | Lgs | Lss | Lar | Lsl | Sgdt | Sidt | Sldt | Smsw | Str | Verr | Verw => true,
        Bt | Bts | Btr | Btc => has_operand && instruction.op1_kind() == OpKind::Register,
        _ => false,
    };
    let names_a_segment = (0..instruction.op_count())
        .any(|operand| instruction.op_register(operand).is_segment_register());
    let accesses = InstructionInfoFactory::new()
        .info(instruction)
        .used_memory()
        .len();
    instruction.flow_control() == FlowControl::Next
        && instruction
            .cpuid_features()
            .iter()
            .copied()
            .all(is_available)
        && !(is_wayward || names_a_segment || instruction.is_privileged() || instruction.is_vsib())
        && !matches!(instruction.segment_prefix(), Register::FS | Register::GS)
        && !writes(instruction, Register::RSP)
        && accesses <= usize::from(has_operand)
}
