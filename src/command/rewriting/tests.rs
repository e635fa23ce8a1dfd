//! Bytes in and bytes out. `tests/instrumented/command` runs the copies on the CPU.

use arrayvec::ArrayVec;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

use super::block::{Block, Rewriter};
use super::code::{Code, MAX_BLOCK_BYTES};
use super::pairing::{Pairing, PairingLayout};
use crate::translate::image::{CACHE, FAR, Image, LAYOUT, NEAR};
use crate::translate::program::Trust;

/// The copy of the first block, unless that is refused.
fn copy_of(address: u64, bytes: &[u8], trust: Trust) -> Option<Vec<Instruction>> {
    let layout = &LAYOUT.common;
    let for_pairing = PairingLayout {
        return_points: layout.table,
        return_addresses: layout.table,
        call_table: layout.table,
        pending_return: LAYOUT.resume_at,
    };
    let (mut routines, mut copy) = (ArrayVec::new(), ArrayVec::new());
    let routines = &mut Code::new(&mut routines, CACHE - 0x1000);
    let rewriter = Rewriter {
        layout,
        pairing: &Pairing::generate(routines, *layout, for_pairing, CACHE - 0x2000),
        copies_start: CACHE,
    };
    let mut image = Image {
        address,
        bytes,
        trust,
    };
    let mut block = Block::default();
    block.read(&mut image, address).ok()?;
    let code = &mut Code::new(&mut copy, CACHE);
    (rewriter.copy(code, &block, LAYOUT.block_counters, &mut Vec::new())).ok()?;
    assert!(copy.len() <= MAX_BLOCK_BYTES, "{bytes:02x?}");
    Some(Vec::from_iter(Decoder::with_ip(
        64,
        &copy,
        CACHE,
        DecoderOptions::AMD,
    )))
}

#[test]
fn the_copy_of_any_bytes_fits_and_decodes() {
    let mut random = fastrand::Rng::with_seed(7);
    // add rcx, [rip + 1], with all the prefixes that fit
    let longest = [&[0x2e; 8][..], &[0x48, 0x03, 0x0d, 1, 0, 0, 0]].concat();
    let mut copies = 0;
    for _ in 0..5000 {
        let mut bytes = longest.repeat(random.usize(..2) * random.usize(..40));
        bytes.extend((0..60).map(|_| random.u8(..)));
        for address in [NEAR, FAR] {
            for trust in [Trust::Fixed, Trust::Checked] {
                let copy = copy_of(address, &bytes, trust).unwrap_or_default();
                assert!(copy.iter().all(|it| !it.is_invalid()), "{bytes:02x?}");
                copies += usize::from(!copy.is_empty());
            }
        }
    }
    assert!(copies > 15_000, "{copies}");
}

#[test]
fn a_scratch_register_is_saved_once_and_not_between_a_comparison_and_its_jump() {
    use Mnemonic::{Cmp, Inc, Je, Mov};
    // inc ecx; inc ecx; cmp ecx, eax; je
    let copy = copy_of(
        NEAR,
        &[0xff, 0xc1, 0xff, 0xc1, 0x39, 0xc1, 0x74, 0],
        Trust::Fixed,
    )
    .unwrap();
    let mnemonics = Vec::from_iter(copy.iter().map(Instruction::mnemonic));
    assert_eq!(mnemonics, [Inc, Inc, Mov, Cmp, Je]);
    assert_eq!(copy[2].ip_rel_memory_address(), LAYOUT.common.saved_rcx);
}
