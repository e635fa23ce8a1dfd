//! Bytes in and bytes out. `tests/instrumented` runs the same rewritings on the CPU.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, Register};

use super::arch::{Assembler, Overflow, Saved, TrapKind};
use super::cache::Counting;
use super::host::{NoCopy, Trust};
use super::image::{FAR, Image, LAYOUT, NEAR, translate_bytes};
use super::layout::{Area, Slot, TOTALS};
use super::weights::{Quantities, Quantity};

fn try_translate(address: u64, bytes: &[u8], trust: Trust) -> Result<Vec<u8>, NoCopy> {
    let image = Image {
        address,
        bytes,
        trust,
    };
    let counting = Counting {
        totals: Quantities::only(Quantity::Instructions),
        ..Counting::default()
    };
    Ok(image.translate(TrapKind::Supervised, counting)?.copies)
}

fn decode(code: &[u8]) -> Vec<iced_x86::Instruction> {
    Decoder::with_ip(
        64,
        code,
        LAYOUT.area(Area::Copies).start,
        DecoderOptions::NONE,
    )
    .into_iter()
    .collect()
}

fn copy_of(address: u64, bytes: &[u8]) -> Vec<iced_x86::Instruction> {
    decode(&try_translate(address, bytes, Trust::Fixed).unwrap())
}

fn uses_a_total(instruction: &iced_x86::Instruction) -> bool {
    let offset = instruction
        .ip_rel_memory_address()
        .wrapping_sub(LAYOUT.total(Quantity::Instructions, 0));
    instruction.is_ip_rel_memory_operand() && offset < 8 * TOTALS as u64
}

#[test]
fn the_addition_goes_just_before_what_overwrites_the_flags() {
    // adc eax, ebx; cmp eax, ecx; nop; ret
    let copy = copy_of(NEAR, &[0x11, 0xd8, 0x39, 0xc8, 0x90, 0xc3]);
    let mnemonics: Vec<_> = copy[..4].iter().map(|it| it.mnemonic()).collect();
    assert_eq!(
        mnemonics,
        [Mnemonic::Adc, Mnemonic::Add, Mnemonic::Cmp, Mnemonic::Nop]
    );
    assert!(uses_a_total(&copy[1]) && copy[1].immediate(1) == 4);
}

#[test]
fn flags_that_may_be_live_are_left_alone() {
    // inc eax; shl eax, cl; imul eax, eax; mov ebx, 1; cmp eax, [rbx], which may fault; nop
    for bytes in [
        &[0xff, 0xc0][..],
        &[0xd3, 0xe0],
        &[0x0f, 0xaf, 0xc0],
        &[0xbb, 1, 0, 0, 0],
        &[0x3b, 0x03],
        &[0x90],
    ] {
        let copy = copy_of(NEAR, &[bytes, &[0xc3]].concat());
        let changes_flags = |code: &[iced_x86::Instruction]| {
            code.iter().filter(|it| it.rflags_modified() != 0).count()
        };
        assert!(copy.iter().any(uses_a_total), "{bytes:02x?}");
        assert_eq!(
            changes_flags(&copy),
            changes_flags(&decode(bytes)),
            "{bytes:02x?}"
        );
    }
}

#[test]
fn a_diamond_needs_two_additions_for_its_four_blocks() {
    // cmp; je else; xor; jmp end; else: sub; end: and; syscall
    let diamond = [
        0x39, 0xc8, 0x74, 4, 0x31, 0xc0, 0xeb, 2, 0x29, 0xc8, 0x21, 0xc8, 0x0f, 0x05,
    ];
    assert_eq!(
        copy_of(NEAR, &diamond)
            .iter()
            .filter(|it| uses_a_total(it))
            .count(),
        2
    );
}

#[test]
fn a_rip_relative_operand_keeps_its_address_near_and_far() {
    let operands: [(&[u8], &[u8]); 7] = [
        (&[0x48, 0x03, 0x35], &[]),                   // add rsi, [rip + x]
        (&[0x49, 0x03, 0x35], &[]),                   // the same, with a REX.B that it ignores
        (&[0x48, 0xc7, 0x05], &[1, 2, 3, 4]),         // mov qword [rip + x], imm32
        (&[0xc4, 0xe2, 0xc0, 0xf2, 0x35], &[]),       // andn rsi, rdi, [rip + x]
        (&[0x48, 0x0f, 0xc7, 0x0d], &[]),             // cmpxchg16b [rip + x]
        (&[0x62, 0xf1, 0x7c, 0x48, 0x10, 0x05], &[]), // vmovups zmm0, [rip + x]
        (&[0xff, 0x35], &[]),                         // push [rip + x]
    ];
    for (opcode, immediate) in operands {
        let bytes = [opcode, &0x1234_u32.to_le_bytes(), immediate].concat();
        let original = decode(&bytes)[0];
        let offset = bytes.len() as u64 + 0x1234;

        let is_same = |it: &iced_x86::Instruction| {
            it.code() == original.code() && it.ip_rel_memory_address() == NEAR + offset
        };
        assert!(copy_of(NEAR, &bytes).iter().any(is_same), "{bytes:02x?}");

        let far = copy_of(FAR, &bytes);
        let at = far
            .iter()
            .position(|it| it.try_immediate(1).ok() == Some(FAR + offset))
            .unwrap();
        let (base, based) = (far[at].op0_register(), far[at + 1]);
        assert_eq!(
            (
                based.code(),
                based.memory_base(),
                based.memory_displacement64()
            ),
            (original.code(), base, 0)
        );
        assert!((0..original.op_count()).all(|at| original.op_register(at) != base));
        assert_eq!(
            (far[at - 1].op1_register(), far[at + 2].op0_register()),
            (base, base)
        );
    }
}

#[test]
fn a_far_load_goes_through_its_own_destination() {
    // mov r12, [rip + 1]
    let copy = copy_of(FAR, &[0x4c, 0x8b, 0x25, 1, 0, 0, 0]);
    let at = copy
        .iter()
        .position(|it| it.try_immediate(1).ok() == Some(FAR + 8))
        .unwrap();
    let registers = [
        copy[at].op0_register(),
        copy[at + 1].op0_register(),
        copy[at + 1].memory_base(),
    ];
    assert_eq!(
        (registers, copy[at + 1].mnemonic()),
        ([Register::R12; 3], Mnemonic::Mov)
    );
}

#[test]
fn a_scratch_register_is_saved_once_and_not_between_a_comparison_and_its_jump() {
    use Mnemonic::{Cmp, Inc, Je, Mov};
    // inc ecx; inc ecx; cmp ecx, eax; je
    let copy = copy_of(NEAR, &[0xff, 0xc1, 0xff, 0xc1, 0x39, 0xc1, 0x74, 0]);
    let mnemonics = Vec::from_iter(copy[..5].iter().map(|it| it.mnemonic()));
    assert_eq!(mnemonics, [Inc, Inc, Mov, Cmp, Je]);
    let slot = LAYOUT.slot(Slot::Registers) + 8 * Saved::Rcx as u64;
    assert_eq!(copy[2].ip_rel_memory_address(), slot);
}

#[test]
fn an_indirect_branch_loads_its_operand_as_it_was_written() {
    // notrack call fs:[r12 + r9 * 8 + 16]
    let copy = copy_of(NEAR, &[0x3e, 0x64, 0x43, 0xff, 0x54, 0xcc, 0x10]);
    let load = copy
        .iter()
        .find(|it| it.memory_base() == Register::R12)
        .unwrap();
    assert_eq!(
        (
            load.op0_register(),
            load.segment_prefix(),
            load.memory_index(),
            load.memory_displacement64()
        ),
        (Register::R11, Register::FS, Register::R9, 16)
    );
}

#[test]
fn what_cannot_run_from_a_copy_is_refused_only_when_it_is_reached() {
    let cases: [&[u8]; 8] = [
        &[0xcc],                   // int3
        &[0xcd, 0x80],             // int 0x80
        &[0x48, 0xcb],             // retf
        &[0xff, 0x28],             // jmp far [rax]
        &[0x48, 0xcf],             // iretq
        &[0xc7, 0xf8, 0, 0, 0, 0], // xbegin
        &[0x66, 0xc3],             // a 16-bit ret
        &[0x06],                   // no instruction
    ];
    for bytes in cases {
        let refusal = try_translate(NEAR, bytes, Trust::Fixed).err();
        assert_eq!(refusal, Some(NoCopy::Untranslatable), "{bytes:02x?}");
        let after_nop = copy_of(NEAR, &[&[0x90], bytes].concat());
        let mnemonics = Vec::from_iter(after_nop.iter().map(|it| it.mnemonic()));
        assert_eq!(mnemonics, [Mnemonic::Nop, Mnemonic::Jmp]);
        assert!(
            LAYOUT
                .area(Area::Stubs)
                .contains(&after_nop[1].near_branch64())
        );
    }
    assert_eq!(
        try_translate(NEAR, &[], Trust::Fixed).err(),
        Some(NoCopy::Unreadable)
    );
}

#[test]
fn checked_code_is_compared_again_after_each_store() {
    // nop; mov [rax], eax; nop
    let copy = decode(&try_translate(FAR, &[0x90, 0x89, 0x00, 0x90], Trust::Checked).unwrap());
    let sources = copy
        .iter()
        .filter_map(|it| it.try_immediate(1).ok()?.checked_sub(FAR));
    assert_eq!(Vec::from_iter(sources.filter(|it| *it < 9)), [0, 3]);
}

#[test]
fn a_check_reads_all_of_its_source_and_only_with_aligned_loads() {
    for (skew, nops) in (0..8).flat_map(|skew| (0..12).map(move |nops| (skew, nops))) {
        let bytes = [&vec![0x90; nops][..], &[0xc3]].concat();
        let mut next = FAR + skew;
        for load in decode(&try_translate(next, &bytes, Trust::Checked).unwrap()) {
            if load.mnemonic() == Mnemonic::Cmp && load.memory_base() == Register::R11 {
                assert_eq!(FAR + skew + load.memory_displacement64(), next);
                let size = load.memory_size().size() as u64;
                assert_eq!(next % size, 0);
                next += size;
            }
        }
        assert_eq!(next, FAR + skew + bytes.len() as u64);
    }
}

#[test]
fn code_that_does_not_fit_in_the_assembler_cannot_be_had() {
    const JUMP_BYTES: usize = 5;
    let mut code = Assembler::new(LAYOUT, NEAR);
    (0..Assembler::ROOM / JUMP_BYTES).for_each(|_| code.jump(NEAR));
    assert!(code.finish().is_ok());
    code.jump(NEAR);
    assert_eq!(code.finish(), Err(Overflow));
}

#[test]
fn the_copy_of_any_bytes_fits_and_decodes() {
    let mut random = fastrand::Rng::with_seed(7);
    // add rcx, [rip + 1], with all the prefixes that fit
    let longest = [&[0x2e; 8][..], &[0x48, 0x03, 0x0d, 1, 0, 0, 0]].concat();
    let mut copies = 0;
    for _ in 0..500 {
        let mut bytes = longest.repeat(random.usize(..2) * random.usize(..40));
        bytes.extend((0..60).map(|_| random.u8(..)));
        let code = translate_bytes(&bytes).unwrap();
        let mut decoder = Decoder::new(64, &code, DecoderOptions::AMD);
        assert!(decoder.iter().all(|it| !it.is_invalid()), "{bytes:02x?}");
        copies += usize::from(!code.is_empty());
    }
    assert!(copies > 375, "{copies}");
}

#[test]
fn the_longest_paths_fit() {
    let prefixes = [0x2e; 8];
    let longest_load = [&prefixes[..], &[0x48, 0x03, 0x05, 1, 0, 0, 0]].concat();
    let call = [&prefixes[..], &[0x41, 0xff, 0x15, 1, 0, 0, 0]].concat();
    let branch_back = [&longest_load.repeat(7)[..], &[0x74, 0xef]].concat();
    for piece in [
        longest_load,
        call,
        branch_back,
        vec![0x0f, 0x05],
        vec![0x90, 0xe2, 0xfe],
        vec![0x50],
    ] {
        let code = translate_bytes(&piece.repeat(500)).unwrap();
        assert!(code.len() > 1000 && decode(&code).iter().all(|it| !it.is_invalid()));
    }
}
