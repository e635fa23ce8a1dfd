//! A workload with a known answer on any machine: touching N fresh pages is N page faults.

use std::hint::black_box;
use std::{fs, io, ptr};

/// Anonymous pages that have never been touched.
pub struct FreshPages {
    start: *mut u8,
    page_size: usize,
    pages: usize,
    touched: usize,
}

// SAFETY: the mapping is owned, and is written only through `&mut self`.
unsafe impl Send for FreshPages {}

impl FreshPages {
    pub fn new(pages: u64) -> Self {
        let (pages, page_size) = (pages as usize, page_size());
        let (length, access) = (pages * page_size, libc::PROT_READ | libc::PROT_WRITE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), length, access, flags, -1, 0) };
        assert_ne!(start, libc::MAP_FAILED, "{}", io::Error::last_os_error());
        // A huge page would serve many touches with one fault. This fails where there are none.
        // SAFETY: the range is the mapping above.
        unsafe { libc::madvise(start, length, libc::MADV_NOHUGEPAGE) };
        Self {
            start: start.cast(),
            page_size,
            pages,
            touched: 0,
        }
    }

    /// Takes exactly `faults` minor page faults, in user mode.
    pub fn touch(&mut self, faults: u64) {
        for _ in 0..faults {
            // SAFETY: the page is inside the mapping.
            unsafe { self.next_page().write_volatile(1) };
        }
    }

    /// Takes exactly `faults` minor page faults, in kernel mode.
    pub fn touch_in_kernel(&mut self, faults: u64) {
        for _ in 0..faults {
            // SAFETY: the page is inside the mapping, and has room for the result.
            let status = unsafe { libc::getrusage(libc::RUSAGE_SELF, self.next_page().cast()) };
            assert_eq!(status, 0);
        }
    }

    fn next_page(&mut self) -> *mut u8 {
        assert!(self.touched < self.pages, "out of fresh pages");
        self.touched += 1;
        self.start.wrapping_add((self.touched - 1) * self.page_size)
    }
}

impl Drop for FreshPages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and nothing points into it.
        unsafe { libc::munmap(self.start.cast(), self.pages * self.page_size) };
    }
}

/// Maps, touches and unmaps this many pages.
pub fn take_faults(faults: u64) {
    FreshPages::new(faults).touch(faults);
}

/// Takes now the faults that the first use of a function or a stack page would take in a region.
/// A forked child needs it again.
pub fn fault_in_code_and_stack() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let loaded =
        |line: &&str| line.contains(" /") && (line.contains(" r-xp ") || line.contains(" r--p "));
    for line in maps.lines().filter(loaded) {
        let mut bounds = line
            .split(['-', ' '])
            .map(|hex| usize::from_str_radix(hex, 16).unwrap());
        let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
        for address in (start..end).step_by(page_size()) {
            // SAFETY: the loader mapped this range readable, for the life of the process.
            unsafe { ptr::with_exposed_provenance::<u8>(address).read_volatile() };
        }
    }
    // The clock's code and data are in pages of the kernel's.
    black_box(std::time::Instant::now());
    fault_in_stack();
}

#[inline(never)]
fn fault_in_stack() {
    black_box(&mut [1u8; 128 << 10]);
}

fn page_size() -> usize {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
