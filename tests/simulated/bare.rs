//! Perf events through bare syscalls, for testing the rig without the library.

use std::arch::asm;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};

use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr, perf_event_mmap_page};

pub const INSTRUCTIONS: (u32, u64) = (perf::PERF_TYPE_HARDWARE, 1);
pub const BRANCHES: (u32, u64) = (perf::PERF_TYPE_HARDWARE, 4);
pub const PAGE_FAULTS: (u32, u64) = (perf::PERF_TYPE_SOFTWARE, 2);

pub struct Bare(File);

impl Bare {
    /// Opens a user-mode event: a leader disabled, a member enabled.
    pub fn try_open(
        (type_, config): (u32, u64),
        pid: i32,
        leader: Option<&Self>,
        adjust: impl FnOnce(&mut perf_event_attr),
    ) -> Result<Self, Errno> {
        let size = size_of::<perf_event_attr>() as u32;
        let mut attr = perf_event_attr {
            type_,
            config,
            size,
            ..Default::default()
        };
        attr.set_exclude_kernel(1);
        attr.set_disabled(leader.is_none().into());
        adjust(&mut attr);
        let group = leader.map_or(-1, |it| it.0.as_raw_fd());
        // SAFETY: `attr` is whole, and the new descriptor has no other owner.
        unsafe {
            let fd = perf_event_open_sys::perf_event_open(&mut attr, pid, -1, group, 0);
            Errno::result(fd).map(|fd| Self(File::from_raw_fd(fd)))
        }
    }

    pub fn open(event: (u32, u64), adjust: impl FnOnce(&mut perf_event_attr)) -> Self {
        Self::try_open(event, 0, None, adjust).unwrap()
    }

    pub fn join(&self, event: (u32, u64)) -> Result<Self, Errno> {
        Self::try_open(event, 0, Some(self), |_| {})
    }

    pub fn ioctl(&self, request: u32) {
        // SAFETY: the tests pass only requests that take an integer.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, 0) };
        assert_eq!(result, 0);
    }

    /// Reads after running `region` between ENABLE and DISABLE.
    #[inline(never)]
    pub fn around(&self, region: fn()) -> Vec<u64> {
        self.ioctl(perf::ENABLE);
        std::hint::black_box(region)();
        self.ioctl(perf::DISABLE);
        self.read()
    }

    pub fn read(&self) -> Vec<u64> {
        let mut bytes = [0; 256];
        let length = (&self.0).read(&mut bytes).unwrap();
        let word = |it: &[u8]| u64::from_ne_bytes(it.try_into().unwrap());
        bytes[..length].chunks(8).map(word).collect()
    }

    /// The page is never unmapped.
    pub fn map(&self) -> Page {
        let (null, fd) = (std::ptr::null_mut(), self.0.as_raw_fd());
        // SAFETY: a new mapping aliases nothing.
        let page = unsafe { libc::mmap(null, 4096, libc::PROT_READ, libc::MAP_SHARED, fd, 0) };
        assert_ne!(page, libc::MAP_FAILED);
        Page(page.cast())
    }
}

#[derive(Clone, Copy)]
pub struct Page(*const perf_event_mmap_page);

impl Page {
    pub fn index(self) -> u32 {
        // SAFETY: the page stays mapped, except in a forked child, where the fault is the test.
        unsafe { (&raw const (*self.0).index).read_volatile() }
    }

    /// A reference read of a 48-bit register, with safeguards that can be left out.
    /// `debt` holds the instructions of the failed attempts so far.
    #[inline(never)]
    pub fn read<const LOCK: bool, const EXTEND: bool, const DEBT: bool>(
        self,
        debt: &mut u64,
    ) -> u64 {
        let value: u64;
        // SAFETY: the page is mapped, `debt` is a live word, and every changed register is declared.
        unsafe {
            asm!(
                "2: mov r8d, [{page} + 8]",
                "mov ecx, [{page} + 12]",
                "mov r9, [{page} + 16]",
                "dec ecx",
                "rdpmc",
                "cmp r8d, [{page} + 8]",
                ".if {lock}",
                "je 3f",
                "add qword ptr [{debt}], 9 * {pays}",
                "jmp 2b",
                ".endif",
                "3: shl rdx, 32",
                "or rax, rdx",
                ".if {extend}",
                "shl rax, 16",
                "sar rax, 16",
                ".endif",
                "add rax, r9",
                "sub rax, [{debt}]",
                page = in(reg) self.0,
                debt = in(reg) debt,
                lock = const LOCK as u8,
                extend = const EXTEND as u8,
                pays = const DEBT as u8,
                out("rax") value, out("rcx") _, out("rdx") _, out("r8") _, out("r9") _,
                options(nostack),
            );
        }
        value
    }
}

pub fn rdpmc(register: u32) {
    // SAFETY: the instruction changes only the declared registers, or faults.
    unsafe { asm!("rdpmc", in("ecx") register, out("eax") _, out("edx") _) };
}
