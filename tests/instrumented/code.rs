//! Machine code for tests to run: in the program's own text, or in memory that they map.

use std::ffi::c_int;
use std::{io, ptr};

use pmcount::{Count, Reader};
use support::value;

pub const PAGE: usize = 4096;
pub const RW: c_int = libc::PROT_READ | libc::PROT_WRITE;
pub const RX: c_int = libc::PROT_READ | libc::PROT_EXEC;
pub const RWX: c_int = RW | RX;
pub const ANONYMOUS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

/// Assembles a function into the program's text, and gives its bytes.
macro_rules! routine {
    ($($line:literal),+ $(,)?) => {{
        let (start, end): (*const u8, *const u8);
        #[allow(unused_unsafe, reason = "the caller may be in an unsafe block")]
        // SAFETY: only takes two addresses, between which the text is readable for good.
        unsafe {
            std::arch::asm!(
                "lea {start}, [rip + 7770f]", "lea {end}, [rip + 7771f]",
                ".pushsection .text.routines, \"ax\", @progbits", ".balign 16",
                "7770:", $($line,)+ "7771:", ".popsection",
                start = out(reg) start, end = out(reg) end, options(nomem, nostack, preserves_flags),
            );
            std::slice::from_raw_parts::<'static, u8>(start, end.addr() - start.addr())
        }
    }};
}
pub(crate) use routine;

/// The address of a function that a test wrote. It takes one word and returns one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Code(pub usize);

impl Code {
    pub fn in_text(routine: &'static [u8]) -> Self {
        Self(routine.as_ptr() as usize)
    }

    /// A copy in anonymous memory, which is never unmapped.
    pub fn copy_of(bytes: &[u8]) -> Self {
        let code = Self::map(bytes.len(), RW);
        code.write(bytes);
        code.protect(bytes.len(), RX);
        code
    }

    /// The program's text is fixed, sealed code is revocable in a process with one thread, and writable
    /// code is checked at each block.
    pub fn in_each_mode(routine: &'static [u8]) -> [Self; 3] {
        let writable = Self::copy_of(routine);
        writable.protect(routine.len(), RWX);
        [Self::in_text(routine), Self::copy_of(routine), writable]
    }

    pub fn map(length: usize, protection: c_int) -> Self {
        Self(0).map_here(length, protection, ANONYMOUS, -1)
    }

    /// Without `MAP_FIXED`, the address is a hint.
    pub fn map_here(self, length: usize, protection: c_int, flags: c_int, fd: c_int) -> Self {
        // SAFETY: tests replace only what they mapped for code.
        let start = unsafe { libc::mmap(self.pointer(), length, protection, flags, fd, 0) };
        assert_ne!(start, libc::MAP_FAILED, "{}", io::Error::last_os_error());
        Self(start as usize)
    }

    pub fn unmap(self, length: usize) {
        // SAFETY: tests unmap only what they mapped for code.
        assert_eq!(unsafe { libc::munmap(self.pointer(), length) }, 0);
    }

    pub fn protect(self, length: usize, protection: c_int) {
        // SAFETY: the pages hold nothing but the test's code.
        let status = unsafe { libc::mprotect(self.pointer(), length, protection) };
        assert_eq!(status, 0);
    }

    /// Takes the same number of instructions at any address.
    pub fn write(self, bytes: &[u8]) {
        // SAFETY: the test made these bytes writable.
        unsafe {
            std::arch::asm!("rep movsb", inout("rdi") self.0 => _, inout("rsi") bytes.as_ptr() => _, inout("rcx") bytes.len() => _);
        }
    }

    pub fn at(self, offset: usize) -> Self {
        Self(self.0 + offset)
    }

    pub fn pointer(self) -> *mut libc::c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn call(self, argument: u64) -> u64 {
        // SAFETY: the tests' routines follow the C calling convention.
        unsafe {
            std::mem::transmute::<*mut libc::c_void, extern "C" fn(u64) -> u64>(self.pointer())(
                argument,
            )
        }
    }

    #[inline(never)]
    pub fn measure(self, reader: &Reader, argument: u64) -> (u64, Count) {
        reader.measure(|| self.call(argument))
    }

    /// The result, and the instructions from the routine's first to its `ret`.
    #[track_caller]
    pub fn count(self, reader: &Reader, argument: u64) -> (u64, u64) {
        let (result, count) = self.measure(reader, argument);
        let calling = value(Self::in_text(routine!("ret")).measure(reader, 0).1) - 1;
        (result, value(count) - calling)
    }
}

/// A routine that returns `number`, which is under 32, in as many instructions as that plus two.
pub const fn version(number: u8) -> [u8; 40] {
    let mut bytes = [0x90; 40];
    (bytes[0], bytes[1], bytes[2], bytes[3], bytes[4]) = (0xb8, number, 0, 0, 0);
    bytes[5 + number as usize] = 0xc3;
    bytes
}

/// A routine of `blocks` blocks that returns its argument plus `blocks`, in `2 * blocks + 2` instructions.
pub fn chain(blocks: usize) -> Code {
    let block = routine!("inc rdi", "jmp 2f", "2:");
    Code::copy_of(&[&block.repeat(blocks)[..], routine!("mov rax, rdi", "ret")].concat())
}

/// A page of the program's text that holds nothing but `ret`s.
#[inline(never)]
pub fn own_page() -> Code {
    Code(
        Code::in_text(routine!(".fill 2 * 4096, 1, 0xc3"))
            .0
            .next_multiple_of(PAGE),
    )
}
