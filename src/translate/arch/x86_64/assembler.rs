//! The few x86-64 instructions that the translator writes. iced's encoder would allocate.

use arrayvec::ArrayVec;

use super::registers::{Gpr, Saved};
use crate::translate::layout::{Layout, Slot};

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(Gpr),
    /// The memory at an address within 2 GiB of the code.
    At(u64),
    Slot(Slot),
    Saved(Saved),
    /// `[base + offset]`
    Based(Gpr, i32),
    /// `[base + index + offset]`
    Sum(Gpr, Gpr, i8),
    /// `[base + index * scale + offset]`
    Scaled {
        base: Option<Gpr>,
        index: Gpr,
        scale: u8,
        offset: i32,
    },
}

impl From<Gpr> for Operand {
    fn from(register: Gpr) -> Self {
        Self::Register(register)
    }
}

impl From<Slot> for Operand {
    fn from(slot: Slot) -> Self {
        Self::Slot(slot)
    }
}

impl From<Saved> for Operand {
    fn from(saved: Saved) -> Self {
        Self::Saved(saved)
    }
}

/// The size of an instruction's operands, as far as prefixes tell it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Width {
    Word,
    Default,
    Qword,
}

pub(crate) const BREAKPOINT: u8 = 0xcc;
/// The low four bits of the opcode of `jne`.
pub(super) const NOT_EQUAL: u8 = 5;

pub(super) const SYSCALL_BYTES: u64 = 2;

/// A branch or a call whose target can be filled in later. It holds the address of the displacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site(u64);

impl Site {
    /// The start of the `jcc` that it belongs to.
    pub(super) fn conditional_jump(self) -> u64 {
        self.0 - 2
    }

    /// The start of the `jmp` that it belongs to.
    pub fn jump(self) -> u64 {
        self.0 - 1
    }

    /// The bytes that make it go to `target`, and their address.
    pub fn patch(self, target: u64) -> (u64, [u8; 4]) {
        (self.0, displacement(self.0 + 4, target))
    }

    /// The bytes that give its `jcc` the opposite of `condition`, and their address.
    pub fn inversion(self, condition: u8) -> (u64, [u8; 1]) {
        (self.0 - 1, [0x80 | condition ^ 1])
    }
}

/// The code did not fit in the assembler, so none of it may run.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Overflow;

/// Of its instructions, only those of arithmetic and comparison, and `sahf`, change the flags.
pub(crate) struct Assembler {
    code: ArrayVec<u8, { Self::ROOM }>,
    origin: u64,
    pub(super) layout: Layout,
    has_overflowed: bool,
}

impl Assembler {
    /// The most code that is written in one piece.
    pub const ROOM: usize = 16 << 10;

    #[inline(always)]
    pub fn new(layout: Layout, origin: u64) -> Self {
        Self {
            code: ArrayVec::new(),
            origin,
            layout,
            has_overflowed: false,
        }
    }

    /// The only way to the bytes.
    pub fn finish(&self) -> Result<&[u8], Overflow> {
        (!self.has_overflowed)
            .then_some(&self.code[..])
            .ok_or(Overflow)
    }

    #[inline]
    pub fn here(&self) -> u64 {
        self.origin + self.code.len() as u64
    }

    /// Drops what was written from `address` on.
    pub fn take_back_to(&mut self, address: u64) {
        self.code.truncate((address - self.origin) as usize);
    }

    /// Changes code that it holds already.
    pub fn overwrite<const N: usize>(&mut self, (address, bytes): (u64, [u8; N])) {
        let rest = self.code.get_mut((address - self.origin) as usize..);
        match rest.and_then(<[u8]>::first_chunk_mut) {
            Some(place) => *place = bytes,
            None => self.has_overflowed = true,
        }
    }

    pub fn link(&mut self, site: Site, target: u64) {
        self.overwrite(site.patch(target));
    }

    pub fn jump(&mut self, target: u64) {
        let site = self.jump_later();
        self.link(site, target);
    }

    /// Five bytes that do nothing, and that a `jmp` can replace. Returns the site which that will have.
    pub(super) fn room_for_jump(&mut self) -> Site {
        self.bytes(&[0x0f, 0x1f, 0x44, 0, 0]);
        Site(self.here() - 4)
    }

    pub fn jump_later(&mut self) -> Site {
        self.with_site(&[0xe9])
    }

    // Most lengths are constants, and a call of `memcpy` for each would be much of the translator's time.
    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        self.has_overflowed |= self.code.try_extend_from_slice(bytes).is_err();
    }

    /// Copies the first `length` bytes of one of the program's instructions.
    #[inline]
    pub(super) fn verbatim<const N: usize>(&mut self, padded: &[u8; N], length: usize) {
        let end = self.code.len() + length;
        self.bytes(padded);
        self.code.truncate(end);
    }

    /// Whether a RIP-relative operand of the next instruction can name `address`.
    pub(super) fn reaches(&self, address: u64) -> bool {
        const LONGEST_INSTRUCTION: u64 = 15;
        let distance = address.wrapping_sub(self.here()).cast_signed();
        distance.unsigned_abs() < i32::MAX as u64 - LONGEST_INSTRUCTION
    }

    /// An instruction whose ModRM byte has `field` in the middle, and names `operand`.
    #[inline(always)]
    fn encode(&mut self, width: Width, opcode: &[u8], field: u8, operand: Operand, tail: &[u8]) {
        const WITH_SIB: u8 = 0b100;
        const NO_BASE: u8 = 0b101;
        let (base, index) = match operand {
            Operand::Register(base) | Operand::Based(base, _) => (base.0, 0),
            Operand::Sum(base, index, _) => (base.0, index.0),
            Operand::Scaled { base, index, .. } => (base.map_or(0, |it| it.0), index.0),
            Operand::At(_) | Operand::Slot(_) | Operand::Saved(_) => (0, 0),
        };
        if width == Width::Word {
            self.bytes(&[0x66]);
        }
        let rex =
            u8::from(width == Width::Qword) << 3 | field >> 3 << 2 | index >> 3 << 1 | base >> 3;
        if rex != 0 {
            self.bytes(&[0x40 | rex]);
        }
        self.bytes(opcode);
        let modrm = |mode: u8, place: u8| mode << 6 | (field & 7) << 3 | place & 7;
        let sib = |scale: u8, base: u8| scale << 6 | (index & 7) << 3 | base & 7;
        let layout = self.layout;
        let mut relative = |address| {
            self.bytes(&[modrm(0, NO_BASE)]);
            self.bytes(&displacement(self.here() + 4 + tail.len() as u64, address));
        };
        match operand {
            Operand::At(address) => relative(address),
            Operand::Slot(slot) => relative(layout.slot(slot)),
            Operand::Saved(saved) => relative(saved.address(layout)),
            Operand::Register(_) => self.bytes(&[modrm(3, base)]),
            Operand::Based(_, offset) => {
                let small = i8::try_from(offset);
                self.bytes(&[modrm(if small.is_ok() { 1 } else { 2 }, base)]);
                if base & 7 == WITH_SIB {
                    self.bytes(&[WITH_SIB << 3 | WITH_SIB]);
                }
                match small {
                    Ok(small) => self.bytes(&small.to_le_bytes()),
                    Err(_) => self.bytes(&offset.to_le_bytes()),
                }
            }
            Operand::Sum(_, _, offset) => {
                self.bytes(&[modrm(1, WITH_SIB), sib(0, base), offset.cast_unsigned()]);
            }
            Operand::Scaled {
                base,
                scale,
                offset,
                ..
            } => {
                let (mode, base) = base.map_or((0, NO_BASE), |it| (2, it.0));
                self.bytes(&[
                    modrm(mode, WITH_SIB),
                    sib(scale.trailing_zeros() as u8, base),
                ]);
                self.bytes(&offset.to_le_bytes());
            }
        }
        self.bytes(tail);
    }

    fn short_branch(&mut self, opcode: u8, target: u64) {
        self.bytes(&[opcode, target.wrapping_sub(self.here() + 2) as u8]);
    }

    #[inline(always)]
    fn with_site(&mut self, opcode: &[u8]) -> Site {
        self.bytes(opcode);
        let site = Site(self.here());
        self.bytes(&[0; 4]);
        site
    }
}

/// The instructions, under their own names where one encoding serves.
impl Assembler {
    #[inline(always)]
    pub(super) fn mov(&mut self, to: Gpr, from: impl Into<Operand>) {
        self.encode(Width::Qword, &[0x8b], to.0, from.into(), &[]);
    }

    /// A `mov` to memory.
    #[inline(always)]
    pub(super) fn store(&mut self, to: impl Into<Operand>, from: Gpr) {
        self.encode(Width::Qword, &[0x89], from.0, to.into(), &[]);
    }

    /// A `mov` of 32 bits to memory.
    #[inline(always)]
    pub(super) fn store_constant(&mut self, to: impl Into<Operand>, value: u32) {
        self.encode(Width::Default, &[0xc7], 0, to.into(), &value.to_le_bytes());
    }

    #[inline]
    pub(super) fn mov_constant(&mut self, to: Gpr, value: u64) {
        match u32::try_from(value) {
            Ok(short) => {
                self.bytes(&[0x40 | to.0 >> 3, 0xb8 | to.0 & 7]);
                self.bytes(&short.to_le_bytes());
            }
            Err(_) => self.mov_wide_constant(to, value),
        }
    }

    #[inline]
    pub(super) fn mov_wide_constant(&mut self, to: Gpr, value: u64) {
        self.bytes(&[0x48 | to.0 >> 3, 0xb8 | to.0 & 7]);
        self.bytes(&value.to_le_bytes());
    }

    /// Clears the upper half of `to`, as does `lea_low_half`.
    #[inline(always)]
    pub(super) fn mov_low_half(&mut self, to: Gpr, from: Operand) {
        self.encode(Width::Default, &[0x8b], to.0, from, &[]);
    }

    /// The one load that takes a whole address.
    pub(super) fn load_rax(&mut self, address: u64) {
        self.bytes(&[0x48, 0xa1]);
        self.bytes(&address.to_le_bytes());
    }

    /// Changes only the low 16 bits of `to`, as does `lea_low_word`.
    #[inline(always)]
    pub(super) fn mov_low_word(&mut self, to: Gpr, from: Gpr) {
        self.encode(Width::Word, &[0x8b], to.0, from.into(), &[]);
    }

    /// `mov cl, ch` and `mov ch, 0`.
    pub(super) fn shift_cx_by_a_byte(&mut self) {
        self.bytes(&[0x88, 0xe9, 0xb5, 0]);
    }

    pub(super) fn movzx_byte(&mut self, to: Gpr, from: impl Into<Operand>) {
        self.encode(Width::Default, &[0x0f, 0xb6], to.0, from.into(), &[]);
    }

    pub(super) fn movzx_word(&mut self, to: Gpr, from: Gpr) {
        self.encode(Width::Default, &[0x0f, 0xb7], to.0, from.into(), &[]);
    }

    pub(super) fn mov_code_segment(&mut self, to: Gpr) {
        self.encode(Width::Default, &[0x8c], 1, to.into(), &[]);
    }

    pub(super) fn mov_stack_segment(&mut self, to: Gpr) {
        self.encode(Width::Default, &[0x8c], 2, to.into(), &[]);
    }

    #[inline(always)]
    pub(super) fn lea(&mut self, to: Gpr, address: impl Into<Operand>) {
        self.encode(Width::Qword, &[0x8d], to.0, address.into(), &[]);
    }

    /// A `lea` of the code that its site is linked to.
    pub(super) fn lea_later(&mut self, to: Gpr) -> Site {
        self.lea(to, Operand::At(self.here()));
        Site(self.here() - 4)
    }

    pub(super) fn lea_low_half(&mut self, to: Gpr, address: Operand) {
        self.encode(Width::Default, &[0x8d], to.0, address, &[]);
    }

    pub(super) fn lea_low_word(&mut self, to: Gpr, address: Operand) {
        self.encode(Width::Word, &[0x8d], to.0, address, &[]);
    }

    #[inline(always)]
    pub(super) fn add_to(&mut self, to: Operand, amount: i32) {
        match i8::try_from(amount) {
            Ok(small) => self.encode(Width::Qword, &[0x83], 0, to, &small.to_le_bytes()),
            Err(_) => self.encode(Width::Qword, &[0x81], 0, to, &amount.to_le_bytes()),
        }
    }

    pub(super) fn add(&mut self, to: Gpr, amount: Operand) {
        self.encode(Width::Qword, &[0x03], to.0, amount, &[]);
    }

    pub(super) fn sub(&mut self, from: Gpr, amount: Operand) {
        self.encode(Width::Qword, &[0x2b], from.0, amount, &[]);
    }

    pub(super) fn and(&mut self, to: Gpr, mask: Gpr) {
        self.encode(Width::Qword, &[0x23], to.0, mask.into(), &[]);
    }

    /// Divides `rdx` and `rax`, as one number.
    pub(super) fn div(&mut self, divisor: Gpr) {
        self.encode(Width::Qword, &[0xf7], 6, divisor.into(), &[]);
    }

    pub(super) fn cmp(&mut self, left: Gpr, right: Gpr) {
        self.encode(Width::Qword, &[0x3b], left.0, right.into(), &[]);
    }

    pub(super) fn exchange(&mut self, memory: impl Into<Operand>, register: Gpr) {
        self.encode(Width::Qword, &[0x87], register.0, memory.into(), &[]);
    }

    pub(super) fn lock_cmpxchg(&mut self, memory: Operand, new: Gpr) {
        self.bytes(&[0xf0]);
        self.encode(Width::Qword, &[0x0f, 0xb1], new.0, memory, &[]);
    }

    pub(super) fn add_to_al(&mut self, amount: u8) {
        self.bytes(&[0x04, amount]);
    }

    /// Compares 1, 2 or 4 bytes.
    pub(super) fn compare(&mut self, memory: impl Into<Operand>, bytes: &[u8]) {
        match bytes.len() {
            1 => self.encode(Width::Default, &[0x80], 7, memory.into(), bytes),
            2 => self.encode(Width::Word, &[0x81], 7, memory.into(), bytes),
            _ => self.encode(Width::Default, &[0x81], 7, memory.into(), bytes),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, from: Gpr) {
        self.bytes(&[0x40 | from.0 >> 3, 0x50 | from.0 & 7]);
    }

    #[inline(always)]
    pub(super) fn pop(&mut self, to: Gpr) {
        self.bytes(&[0x40 | to.0 >> 3, 0x58 | to.0 & 7]);
    }

    #[inline(always)]
    pub(super) fn jump_through(&mut self, target: impl Into<Operand>) {
        self.encode(Width::Default, &[0xff], 4, target.into(), &[]);
    }

    #[inline(always)]
    pub(super) fn call_through(&mut self, target: impl Into<Operand>) {
        self.encode(Width::Default, &[0xff], 2, target.into(), &[]);
    }

    pub(super) fn call_later(&mut self) -> Site {
        self.with_site(&[0xe8])
    }

    /// `jcc`, where `condition` is the low four bits of the opcode.
    pub(super) fn jump_later_if(&mut self, condition: u8) -> Site {
        self.with_site(&[0x0f, 0x80 | condition])
    }

    /// `jrcxz` over a `jmp`, a test that needs no flags.
    pub(super) fn jump_later_unless_rcx_is_zero(&mut self) -> Site {
        self.with_site(&[0xe3, 5, 0xe9])
    }

    /// The opposite.
    pub(super) fn jump_if_rcx_is_zero(&mut self, target: u64) {
        let jump = self.jump_inside_nop(target);
        self.short_branch(0xe3, jump);
    }

    /// `loop`, which needs no flags either. It falls through if `rcx` was 1, and a branch that is never
    /// taken needs no entry in the branch predictor. The target must be near.
    pub(super) fn go_back_unless_rcx_is_one(&mut self, target: u64) {
        self.short_branch(0xe2, target);
    }

    /// A `nop` whose operand is a `jmp`, for a short branch that must go far. Returns where that starts.
    pub(super) fn jump_inside_nop(&mut self, target: u64) -> u64 {
        self.bytes(&[0x0f, 0x1f, 0x84]);
        let start = self.here();
        self.jump(target);
        start
    }

    /// A short `jmp` over the code that `skipped` writes.
    pub(super) fn jump_over<T>(&mut self, skipped: impl FnOnce(&mut Self) -> T) -> T {
        self.bytes(&[0xeb, 0]);
        let start = self.here();
        let result = skipped(self);
        self.overwrite((start - 1, [(self.here() - start) as u8]));
        result
    }

    pub(super) fn ret(&mut self) {
        self.bytes(&[0xc3]);
    }

    pub(super) fn syscall(&mut self) {
        self.bytes(&[0x0f, 0x05]);
    }

    pub(super) fn lahf(&mut self) {
        self.bytes(&[0x9f]);
    }

    pub(super) fn sahf(&mut self) {
        self.bytes(&[0x9e]);
    }

    pub(super) fn seto_al(&mut self) {
        self.bytes(&[0x0f, 0x90, 0xc0]);
    }

    /// `setcc`, where `condition` is the low four bits of the opcode.
    pub(super) fn set_if(&mut self, condition: u8, memory: Operand) {
        self.encode(Width::Default, &[0x0f, 0x90 | condition], 0, memory, &[]);
    }

    pub(super) fn bswap_ecx(&mut self) {
        self.bytes(&[0x0f, 0xc9]);
    }

    pub(super) fn pushfq(&mut self) {
        self.bytes(&[0x9c]);
    }

    pub(super) fn iretq(&mut self) {
        self.bytes(&[0x48, 0xcf]);
    }

    pub(super) fn int3(&mut self) {
        self.bytes(&[BREAKPOINT]);
    }
}

/// What an instruction that ends at `end` needs to name `target`.
pub(super) fn displacement(end: u64, target: u64) -> [u8; 4] {
    (target.wrapping_sub(end) as u32).to_le_bytes()
}
