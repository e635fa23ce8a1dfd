//! Reading the program's code, and noticing when the pages that were read no longer hold.
//!
//! A page is [fixed](Trust::Fixed) if it is lasting code, private, read-only and never written to.
//! Such a page cannot change without a page fault, which the kernel counts.

use std::ffi::c_int;
use std::ops::Range;
use std::ptr;

use crate::sys::os::{Errno, raw, thread_id};
use crate::sys::translate::engine::pages::{PagedMap, PagedVec, Pages, try_entry, try_push};
use crate::sys::translate::engine::process::procfs::{CodeMapping, PageMap, WrittenFile};
use crate::sys::translate::engine::process::{Process, procfs};
use crate::translate::host::{PAGE_BYTES, Trust};

/// Pages are kept track of in aligned windows of 64, with a bit for each.
const WINDOW_BYTES: u64 = 64 * PAGE_BYTES;

/// The pages of a window that copies were made from.
#[derive(Clone, Copy, Default)]
struct Used {
    fixed: u64,
    checked: u64,
}

pub(crate) struct CodeSource {
    process: &'static Process,
    used: PagedMap<Used>,
    mappings: PagedVec<CodeMapping>,
    /// The fixed pages of each window that was asked about since the mappings were read.
    fixed: PagedMap<u64>,
    /// The process's page faults when the used pages were last found to hold.
    faults: Option<i64>,
    /// The last page that was found fit to read, in this visit to the dispatcher.
    last_page: Option<(u64, Trust)>,
}

impl CodeSource {
    pub fn new(process: &'static Process) -> Self {
        Self {
            process,
            used: PagedMap::default(),
            mappings: PagedVec::new_in(Pages),
            fixed: PagedMap::default(),
            faults: None,
            last_page: None,
        }
    }

    /// Call it when the copies are thrown away.
    pub fn forget_uses(&mut self) {
        self.used.clear();
        self.last_page = None;
    }

    /// Call it at each visit to the dispatcher.
    pub fn forget_last_page(&mut self) {
        self.last_page = None;
    }

    pub fn has_code_in(&self, range: &Range<u64>) -> bool {
        self.mappings.iter().any(|mapping| mapping.overlaps(range))
    }

    /// Whether copies were made from any page of `range`.
    pub fn is_used(&self, range: &Range<u64>) -> bool {
        (self.used.iter())
            .any(|(window, used)| (used.fixed | used.checked) & pages_of(range, *window) != 0)
    }

    /// Whether a write to this descriptor can change a fixed page.
    pub fn changes_by_writing_to(&self, descriptor: c_int) -> bool {
        match procfs::written_file(descriptor) {
            Some(WrittenFile::Memory) => true,
            Some(WrittenFile::Regular { inode }) => (self.mappings.iter())
                .any(|mapping| mapping.inode == inode && self.is_lasting(mapping.start)),
            None => false,
        }
    }

    /// Whether the process has had a page fault since this was last asked. No fixed page changes without one.
    pub fn has_faulted(&mut self) -> bool {
        let faults = procfs::page_faults();
        faults.is_none() || std::mem::replace(&mut self.faults, faults) != faults
    }

    /// Whether the fixed copies still hold after code that was not watched.
    pub fn holds_after_native_code(&mut self) -> bool {
        let pages = PageMap::open().ok();
        // Reading the mappings takes several times as long as asking which pages were written.
        if pages.is_none() {
            self.read_mappings();
        }
        self.holds(pages.as_ref())
    }

    /// Reads the mappings again, and says whether the copies made so far still hold.
    pub fn holds_in_new_mappings(&mut self) -> bool {
        self.read_mappings();
        self.used.is_empty() || self.holds(PageMap::open().ok().as_ref())
    }

    pub fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool {
        let page = address - address % PAGE_BYTES;
        if self.last_page != Some((page, trust)) {
            if self.start_using(page, trust) != Ok(true) {
                return false;
            }
            self.last_page = Some((page, trust));
        }
        match trust {
            // SAFETY: the page is lasting code, which is readable.
            Trust::Fixed => unsafe { copy_within_page(address, into) },
            Trust::Checked => read_data(address, into),
        }
    }

    fn start_using(&mut self, page: u64, trust: Trust) -> Result<bool, Errno> {
        let window = page - page % WINDOW_BYTES;
        let bit = pages_of(&(page..page.saturating_add(1)), window);
        let is_fit = match trust {
            Trust::Fixed => self.is_lasting(page) && self.known_fixed_pages(window)? & bit != 0,
            Trust::Checked => {
                if self.code_pages(window, |_| true) & bit == 0 {
                    self.read_mappings();
                }
                self.code_pages(window, |_| true) & bit != 0 && raw::is_readable(page)
            }
        };
        if is_fit {
            let used = try_entry(&mut self.used, window, Used::default())?;
            *match trust {
                Trust::Fixed => &mut used.fixed,
                Trust::Checked => &mut used.checked,
            } |= bit;
        }
        Ok(is_fit)
    }

    fn is_lasting(&self, page: u64) -> bool {
        self.process
            .lasting_code
            .iter()
            .any(|code| code.contains(&page))
    }

    fn known_fixed_pages(&mut self, window: u64) -> Result<u64, Errno> {
        let pages = (self.fixed.get(&window).copied())
            .unwrap_or_else(|| self.fixed_pages(window, PageMap::open().ok().as_ref()));
        try_entry(&mut self.fixed, window, pages).copied()
    }

    fn fixed_pages(&self, window: u64, pages: Option<&PageMap>) -> u64 {
        let written = pages.and_then(|pages| pages.written_pages(window).ok());
        // With no page map there is another sign: making some pages writable splits their mapping for good.
        let is_whole = |mapping: &CodeMapping| {
            self.process
                .lasting_code
                .iter()
                .any(|code| mapping.start <= code.start && code.end <= mapping.end)
        };
        let sealed = self.code_pages(window, |mapping| {
            mapping.is_sealed && (written.is_some() || is_whole(mapping))
        });
        sealed & !written.unwrap_or(0)
    }

    fn code_pages(&self, window: u64, accept: impl Fn(&CodeMapping) -> bool) -> u64 {
        let first = self
            .mappings
            .partition_point(|mapping| mapping.end <= window);
        self.mappings[first..]
            .iter()
            .take_while(|mapping| mapping.start.saturating_sub(window) < WINDOW_BYTES)
            .filter(|mapping| accept(mapping))
            .fold(0, |pages, mapping| {
                pages | pages_of(&(mapping.start..mapping.end), window)
            })
    }

    fn holds(&self, pages: Option<&PageMap>) -> bool {
        self.used.iter().all(|(&window, used)| {
            used.checked & !self.code_pages(window, |_| true) == 0
                && (used.fixed == 0 || used.fixed & !self.fixed_pages(window, pages) == 0)
        })
    }

    fn read_mappings(&mut self) {
        self.fixed.clear();
        self.mappings.clear();
        let is_listed = procfs::read_code_mappings(&mut self.mappings).is_ok();
        if !is_listed {
            self.mappings.clear();
        }
        // The loader's word fills the gaps, also in QEMU's list, which shows a library's code as data.
        for code in &self.process.lasting_code {
            let is_missing = !self.mappings.iter().any(|mapping| mapping.overlaps(code));
            if is_missing && raw::is_readable(code.start) {
                let _ = try_push(
                    &mut self.mappings,
                    CodeMapping {
                        start: code.start,
                        end: code.end,
                        inode: 0,
                        // With no /proc or no free descriptor, nothing tells whether it was patched.
                        is_sealed: is_listed,
                    },
                );
                self.mappings.sort_unstable_by_key(|mapping| mapping.start);
            }
        }
    }
}

/// Copies memory of the program that lies within one page, if that is readable.
///
/// The program may never use the address, and another thread may be unmapping it. So the kernel does
/// the copying, unless a sandbox or an emulator refuses that.
pub(crate) fn read_data(address: u64, into: &mut [u8]) -> bool {
    let length = into.len() as u64;
    let (local, remote) = ([into.as_mut_ptr() as u64, length], [address, length]);
    let (local, remote) = (&raw const local as u64, &raw const remote as u64);
    let arguments = [thread_id().into(), local, 1, remote, 1];
    // SAFETY: each pair is an `iovec`, and the local one is writable.
    match unsafe { raw::syscall(libc::SYS_process_vm_readv, arguments) } {
        Ok(copied) => copied == length,
        Err(Errno(libc::EFAULT)) => false,
        Err(_) => {
            raw::is_readable(address - address % PAGE_BYTES)
                // SAFETY: the kernel has just read from the page, which is all that can be known here.
                && unsafe { copy_within_page(address, into) }
        }
    }
}

/// # Safety
/// The page of `address` must be readable.
unsafe fn copy_within_page(address: u64, into: &mut [u8]) -> bool {
    let fits = address % PAGE_BYTES + into.len() as u64 <= PAGE_BYTES;
    if fits {
        let source = ptr::with_exposed_provenance::<u8>(address as usize);
        for (offset, byte) in into.iter_mut().enumerate() {
            // SAFETY: the caller's promise. The read is volatile, as another thread may be writing.
            *byte = unsafe { source.add(offset).read_volatile() };
        }
    }
    fits
}

/// A bit for each page of the window that `range` touches.
fn pages_of(range: &Range<u64>, window: u64) -> u64 {
    let first = range.start.saturating_sub(window) / PAGE_BYTES;
    let end = range.end.saturating_sub(window).div_ceil(PAGE_BYTES);
    let below = |page: u64| 1_u64.unbounded_shl(page.min(64) as u32).wrapping_sub(1);
    below(end) & !below(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_the_bits_of_the_pages_that_it_touches() {
        const WINDOW: u64 = 4 * WINDOW_BYTES;
        for (range, bits) in [
            (0..WINDOW, 0),
            (0..WINDOW + 1, 1),
            (WINDOW + PAGE_BYTES - 1..WINDOW + 2 * PAGE_BYTES, 0b11),
            (WINDOW + 63 * PAGE_BYTES..u64::MAX, 1 << 63),
            (WINDOW + WINDOW_BYTES..u64::MAX, 0),
            (0..u64::MAX, u64::MAX),
        ] {
            assert_eq!(pages_of(&range, WINDOW), bits, "{range:x?}");
        }
    }
}
