//! Reading the program's code, and noticing when the pages that were read no longer hold.
//!
//! A page is [fixed](Trust::Fixed) if it is lasting code, private, read-only and never written to.
//! Such a page cannot change without a page fault, which the kernel counts. Other such code is
//! [revocable](Trust::Revocable) while the process has one thread, whose every change is seen.

use std::ffi::c_int;
use std::ops::Range;

use super::reading::{copy_within_page, read_data};
use super::snapshots::Snapshots;
use crate::sys::os::{Errno, raw};
use crate::sys::translate::engine::pages::{PagedMap, PagedVec, Pages, try_entry, try_push};
use crate::sys::translate::engine::process::procfs::{Owner, PageMap, WrittenFile};
use crate::sys::translate::engine::process::{Process, procfs};
use crate::translate::code_map::{CodeMap, CodeMapping};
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
    snapshots: Snapshots,
    mappings: CodeMap<Owner, Pages>,
    /// Whether nothing but the region could change code when the mappings were read.
    is_alone: bool,
    pub has_company: bool,
    /// Whether the mappings may have changed since then, and whether the copies are yet to be held to them.
    is_outdated: bool,
    is_unverified: bool,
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
            snapshots: Snapshots::new(),
            mappings: CodeMap(PagedVec::new_in(Pages)),
            is_alone: false,
            has_company: false,
            is_outdated: true,
            is_unverified: false,
            fixed: PagedMap::default(),
            faults: None,
            last_page: None,
        }
    }

    /// Call it when the copies are thrown away.
    pub fn forget_uses(&mut self) {
        self.used.clear();
        self.snapshots.clear();
        self.last_page = None;
    }

    /// Call it at each visit to the dispatcher.
    pub fn forget_last_page(&mut self) {
        self.last_page = None;
    }

    /// Call it when the mappings may have changed in a way that was not followed.
    #[inline]
    pub fn mark_outdated(&mut self) {
        self.is_outdated = true;
    }

    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    pub fn has_code_in(&self, range: &Range<u64>) -> bool {
        !self.mappings.overlapping(range).is_empty()
    }

    pub fn has_copies(&self) -> bool {
        !(self.used.is_empty() && self.snapshots.is_empty())
    }

    /// Whether fixed copies were made from any page of `range`.
    pub fn has_fixed_copies_of(&self, range: &Range<u64>) -> bool {
        (self.used.iter()).any(|(window, used)| used.fixed & pages_of(range, *window) != 0)
    }

    /// Whether [`follow`](Self::follow) takes this `mprotect`.
    pub fn can_follow(&self, range: &Range<u64>, protection: c_int) -> bool {
        let is_lasting = |code: &Range<u64>| code.start < range.end && range.start < code.end;
        !self.is_outdated
            && self.mappings.can_follow(range, protection)
            && !self.process.lasting_code.iter().any(is_lasting)
    }

    /// Call it when that call has succeeded.
    pub fn follow(&mut self, range: &Range<u64>, protection: c_int) {
        self.is_outdated |=
            !(self.mappings.follow(range, protection) && self.snapshots.revoke_in(range));
    }

    pub fn next_revoked(&mut self) -> Option<u64> {
        self.snapshots.revoked.pop()
    }

    /// Spares a thread that `parent`'s is starting to read the mappings, which grow with every thread.
    pub fn learn_from(&mut self, parent: &mut Self) {
        if parent.is_outdated {
            parent.read_mappings();
        }
        self.mappings.0.clear();
        self.fixed.clear();
        let mut theirs = parent.mappings.0.iter();
        self.is_outdated = theirs.any(|it| try_push(&mut self.mappings.0, it.clone()).is_err());
        (self.is_alone, self.is_unverified) = (false, true);
    }

    /// Whether a write to this descriptor can change code that is not checked.
    pub fn changes_by_writing_to(&self, descriptor: c_int) -> bool {
        match procfs::written_file(descriptor) {
            Some(WrittenFile::Memory) => true,
            Some(WrittenFile::Regular { inode }) => self.mappings.0.iter().any(|it| {
                it.inode == inode
                    && (self.is_lasting(it.range.start) || it.details == Owner::Library)
            }),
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

    /// Catches up with the mappings, and says whether the copies that it does not revoke still hold.
    pub fn holds_in_new_mappings(&mut self) -> bool {
        if self.is_outdated {
            self.read_mappings();
        }
        if !std::mem::take(&mut self.is_unverified) || !self.has_copies() {
            return self.can_checked_code_run();
        }
        self.holds(PageMap::open().ok().as_ref())
            && (self.snapshots).revoke_changed(|it| is_revocable(&self.mappings, self.is_alone, it))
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
            Trust::Revocable => (self.snapshots.get(page))
                .and_then(|it| it[(address - page) as usize..].get(..into.len()))
                .map(|bytes| into.copy_from_slice(bytes))
                .is_some(),
            Trust::Checked => read_data(address, into),
        }
    }

    fn start_using(&mut self, page: u64, trust: Trust) -> Result<bool, Errno> {
        let window = page - page % WINDOW_BYTES;
        let bit = pages_of(&(page..page.saturating_add(1)), window);
        let is_code = |this: &Self| {
            this.mappings
                .at(page)
                .is_some_and(CodeMapping::is_readable_code)
        };
        if trust != Trust::Fixed && !is_code(self) {
            self.read_mappings();
        }
        let is_fit = match trust {
            Trust::Fixed => self.is_lasting(page) && self.known_fixed_pages(window)? & bit != 0,
            Trust::Revocable if self.snapshots.get(page).is_some() => return Ok(true),
            Trust::Revocable => {
                return Ok(!self.is_lasting(page)
                    && is_revocable(&self.mappings, self.is_alone, page)
                    && self.snapshots.take(page).is_some());
            }
            Trust::Checked => is_code(self) && raw::is_readable(page),
        };
        if is_fit {
            let used = try_entry(&mut self.used, window, Used::default())?;
            *match trust {
                Trust::Fixed => &mut used.fixed,
                Trust::Revocable | Trust::Checked => &mut used.checked,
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
        let is_whole = |mapping: &CodeMapping<Owner>| {
            self.process
                .lasting_code
                .iter()
                .any(|code| mapping.range.start <= code.start && code.end <= mapping.range.end)
        };
        let sealed = self.code_pages(window, |mapping| {
            mapping.is_sealed() && (written.is_some() || is_whole(mapping))
        });
        sealed & !written.unwrap_or(0)
    }

    fn code_pages(&self, window: u64, accept: impl Fn(&CodeMapping<Owner>) -> bool) -> u64 {
        let mappings = self
            .mappings
            .overlapping(&(window..window.saturating_add(WINDOW_BYTES)));
        (mappings.iter().filter(|it| accept(it)))
            .fold(0, |pages, it| pages | pages_of(&it.range, window))
    }

    fn can_checked_code_run(&self) -> bool {
        let mut checked = self.used.iter().filter(|it| it.1.checked != 0);
        checked.all(|(window, used)| {
            used.checked & !self.code_pages(*window, CodeMapping::is_readable_code) == 0
        })
    }

    fn holds(&self, pages: Option<&PageMap>) -> bool {
        let mut fixed = self.used.iter().filter(|it| it.1.fixed != 0);
        self.can_checked_code_run()
            && fixed.all(|(window, used)| used.fixed & !self.fixed_pages(*window, pages) == 0)
    }

    fn read_mappings(&mut self) {
        (self.is_outdated, self.is_unverified, self.is_alone) =
            (false, true, !self.has_company && procfs::is_alone());
        self.fixed.clear();
        self.mappings.0.clear();
        let is_listed = procfs::read_code_mappings(&mut self.mappings.0).is_ok();
        if !is_listed {
            self.mappings.0.clear();
        }
        // The loader's word fills the gaps, also in QEMU's list, which shows a library's code as data.
        for code in &self.process.lasting_code {
            if !self.has_code_in(code) && raw::is_readable(code.start) {
                let mapping = CodeMapping {
                    range: code.clone(),
                    // With no /proc or no free descriptor, nothing tells whether it was patched.
                    permissions: if is_listed { *b"r-xp" } else { *b"rwxp" },
                    inode: 0,
                    details: Owner::Other,
                };
                let _ = try_push(&mut self.mappings.0, mapping);
                self.mappings.0.sort_unstable_by_key(|it| it.range.start);
            }
        }
    }
}

/// Any file but a library may be written to through another mapping.
fn is_revocable(mappings: &CodeMap<Owner, Pages>, is_alone: bool, page: u64) -> bool {
    let is_private = |it: &CodeMapping<Owner>| it.is_anonymous() || it.details == Owner::Library;
    is_alone
        && mappings
            .at(page)
            .is_some_and(|it| it.is_sealed() && is_private(it))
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
