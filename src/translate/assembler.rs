//! The few x86-64 instructions that the translator writes. iced's encoder would allocate.

use arrayvec::ArrayVec;

/// A general-purpose register, by its number in an encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gpr(pub u8);

impl Gpr {
    pub const RAX: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const RSP: Self = Self(4);
    pub const R11: Self = Self(11);

    fn low_bits(self) -> u8 {
        self.0 & 7
    }

    fn high_bit(self) -> u8 {
        self.0 >> 3
    }
}

/// Those of a system call's arguments.
#[cfg(feature = "cli")]
impl Gpr {
    pub const RDX: Self = Self(2);
    pub const RSI: Self = Self(6);
    pub const RDI: Self = Self(7);
    pub const R10: Self = Self(10);
}

/// The condition of `jne`.
pub(super) const NOT_EQUAL: u8 = 5;

const REX_W: u8 = 0x48;
const RIP_RELATIVE: u8 = 0b101;

/// The address of a branch's 32-bit displacement, which is its last four bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site(pub u64);

impl Site {
    /// The start of the `jcc` that it belongs to. A `jne` that goes there is passed on, as the
    /// flags are still the same.
    pub fn conditional_jump(self) -> u64 {
        self.0 - 2
    }
}

/// Of these instructions, only `add_to` and `compare` change the flags.
pub(crate) struct Assembler<'a, const ROOM: usize> {
    code: &'a mut ArrayVec<u8, ROOM>,
    origin: u64,
}

impl<'a, const ROOM: usize> Assembler<'a, ROOM> {
    pub fn new(code: &'a mut ArrayVec<u8, ROOM>, origin: u64) -> Self {
        Self { code, origin }
    }

    pub fn here(&self) -> u64 {
        self.origin + self.code.len() as u64
    }

    // Most lengths are constants, and a call of `memcpy` for each would be much of the translator's time.
    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        // Each buffer has room for the longest code that is written to it.
        let fitted = self.code.try_extend_from_slice(bytes);
        debug_assert!(fitted.is_ok());
    }

    /// The first `length` of them.
    pub fn first_bytes<const N: usize>(&mut self, bytes: &[u8; N], length: usize) {
        let end = self.code.len() + length;
        self.bytes(bytes);
        self.code.truncate(end);
    }

    /// Whether a RIP-relative operand of the next instruction can name `address`.
    pub fn reaches(&self, address: u64) -> bool {
        const LONGEST_INSTRUCTION: u64 = 15;
        let distance = address.wrapping_sub(self.here()).cast_signed();
        distance.unsigned_abs() < i32::MAX as u64 - LONGEST_INSTRUCTION
    }

    /// An instruction with the memory operand `[slot]`, whose ModRM byte has `field` in the middle.
    #[inline(always)]
    fn with_slot(&mut self, opcode: &[u8], field: u8, slot: u64, immediate: &[u8]) {
        self.bytes(opcode);
        self.bytes(&[field << 3 | RIP_RELATIVE]);
        self.bytes(&displacement(self.here() + immediate.len() as u64, slot));
        self.bytes(immediate);
    }

    fn with_register_and_slot(&mut self, opcode: u8, register: Gpr, slot: u64) {
        let rex = REX_W | register.high_bit() << 2;
        self.with_slot(&[rex, opcode], register.low_bits(), slot, &[]);
    }

    /// `mov [slot], register`
    pub fn store(&mut self, slot: u64, register: Gpr) {
        self.with_register_and_slot(0x89, register, slot);
    }

    /// `mov register, [slot]`
    pub fn load(&mut self, register: Gpr, slot: u64) {
        self.with_register_and_slot(0x8b, register, slot);
    }

    /// `lea register, [slot]`
    pub fn load_address(&mut self, register: Gpr, slot: u64) {
        self.with_register_and_slot(0x8d, register, slot);
    }

    /// `mov register, value`. The value is the last eight bytes.
    pub fn load_constant(&mut self, register: Gpr, value: u64) {
        self.bytes(&[REX_W | register.high_bit(), 0xb8 | register.low_bits()]);
        self.bytes(&value.to_le_bytes());
    }

    /// `mov register, value`, in fewer bytes if the value has 32 bits.
    pub fn load_short_constant(&mut self, register: Gpr, value: u64) {
        let Ok(short) = u32::try_from(value) else {
            return self.load_constant(register, value);
        };
        self.bytes(&[0x40 | register.high_bit(), 0xb8 | register.low_bits()]);
        self.bytes(&short.to_le_bytes());
    }

    /// `mov dword [slot], value`
    pub fn store_constant(&mut self, slot: u64, value: u32) {
        self.with_slot(&[0xc7], 0, slot, &value.to_le_bytes());
    }

    /// `mov to, from`
    pub fn copy(&mut self, to: Gpr, from: Gpr) {
        let rex = REX_W | from.high_bit() << 2 | to.high_bit();
        self.bytes(&[rex, 0x89, 0xc0 | from.low_bits() << 3 | to.low_bits()]);
    }

    /// `add qword [slot], amount`
    pub fn add_to(&mut self, slot: u64, amount: i32) {
        match i8::try_from(amount) {
            Ok(small) => self.with_slot(&[REX_W, 0x83], 0, slot, &small.to_le_bytes()),
            Err(_) => self.with_slot(&[REX_W, 0x81], 0, slot, &amount.to_le_bytes()),
        }
    }

    /// `cmp dword [slot], value`
    pub fn compare(&mut self, slot: u64, value: u32) {
        self.with_slot(&[0x81], 7, slot, &value.to_le_bytes());
    }

    /// `lea register, [register + amount]`
    pub fn offset(&mut self, register: Gpr, amount: i32) {
        self.with_own_base(0x8d, register, amount);
    }

    /// `mov register, [register]`
    pub fn dereference(&mut self, register: Gpr) {
        self.with_own_base(0x8b, register, 0);
    }

    fn with_own_base(&mut self, opcode: u8, register: Gpr, amount: i32) {
        const NEEDS_SIB: u8 = 0b100;
        let (low, high) = (register.low_bits(), register.high_bit());
        let small = i8::try_from(amount);
        let mode = if small.is_ok() { 0x40 } else { 0x80 };
        self.bytes(&[REX_W | high << 2 | high, opcode, mode | low << 3 | low]);
        if low == NEEDS_SIB {
            self.bytes(&[0x24]);
        }
        match small {
            Ok(small) => self.bytes(&small.to_le_bytes()),
            Err(_) => self.bytes(&amount.to_le_bytes()),
        }
    }

    /// `pop r11`
    pub fn pop_r11(&mut self) {
        self.bytes(&[0x41, 0x5b]);
    }

    /// `push qword [slot]`, with the slot to be given to [`link`](Self::link).
    pub fn push_later(&mut self) -> Site {
        self.with_site(&[0xff, 0x35])
    }

    pub fn syscall(&mut self) {
        self.bytes(&[0x0f, 0x05]);
    }

    /// `jmp [slot]`
    pub fn jump_through(&mut self, slot: u64) {
        self.with_slot(&[0xff], 4, slot, &[]);
    }

    /// `jmp register`
    pub fn jump_to_register(&mut self, register: Gpr) {
        self.bytes(&[0x40 | register.high_bit(), 0xff, 0xe0 | register.low_bits()]);
    }

    pub fn jump(&mut self, target: u64) {
        let site = self.jump_later();
        self.link(site, target);
    }

    pub fn jump_later(&mut self) -> Site {
        self.with_site(&[0xe9])
    }

    /// `jcc`, where `condition` is the low four bits of the opcode.
    pub fn jump_later_if(&mut self, condition: u8) -> Site {
        self.with_site(&[0x0f, 0x80 | condition])
    }

    /// `jrcxz` over a `jmp`: the only test that needs no flags.
    pub fn jump_later_unless_rcx_is_zero(&mut self) -> Site {
        self.with_site(&[0xe3, 5, 0xe9])
    }

    #[inline(always)]
    fn with_site(&mut self, opcode: &[u8]) -> Site {
        self.bytes(opcode);
        let site = Site(self.here());
        self.bytes(&[0; 4]);
        site
    }

    /// Completes a branch that ends at `end` with a displacement of one byte.
    pub fn link_short(&mut self, end: u64, target: u64) {
        if let Some(field) = self.code.get_mut((end - 1 - self.origin) as usize) {
            *field = (target - end) as u8;
        }
    }

    pub fn link(&mut self, site: Site, target: u64) {
        let offset = (site.0 - self.origin) as usize;
        if let Some(field) = self.code.get_mut(offset..offset + 4) {
            field.copy_from_slice(&displacement(site.0, target));
        }
    }
}

#[cfg(feature = "cli")]
impl<const ROOM: usize> Assembler<'_, ROOM> {
    /// Gives a `jcc` the opposite condition.
    pub fn invert(&mut self, site: Site) {
        self.code[(site.0 - 1 - self.origin) as usize] ^= 1;
    }

    /// Drops what was written from `address` on.
    pub fn take_back_to(&mut self, address: u64) {
        self.code.truncate((address - self.origin) as usize);
    }
}

/// The displacement that makes the branch whose last four bytes are at `site` go to `target`.
pub(crate) fn displacement(site: u64, target: u64) -> [u8; 4] {
    (target.wrapping_sub(site.wrapping_add(4)) as u32).to_le_bytes()
}

/// A `jmp` for the place `at`. Every copy that can go stale is at least this long.
pub(crate) fn redirection(at: u64, target: u64) -> [u8; 5] {
    let [a, b, c, d] = displacement(at + 1, target);
    [0xe9, a, b, c, d]
}
