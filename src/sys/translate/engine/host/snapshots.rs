//! A copy of each page of [revocable](crate::translate::host::Trust::Revocable) code, to tell whether
//! native code has changed it.

use std::ops::Range;

use allocator_api2::boxed::Box;

use super::reading::read_data;
use crate::sys::translate::engine::pages::{PagedMap, PagedVec, Pages, try_push};
use crate::translate::host::PAGE_BYTES;

type Page = [u8; PAGE_BYTES as usize];

pub(super) struct Snapshots {
    /// By the page's number.
    pages: PagedMap<Box<Page, Pages>>,
    /// The starts of the pages whose copies are yet to be discarded.
    pub revoked: PagedVec<u64>,
}

impl Snapshots {
    pub fn new() -> Self {
        Self {
            pages: PagedMap::default(),
            revoked: PagedVec::new_in(Pages),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub fn clear(&mut self) {
        self.pages.clear();
        self.revoked.clear();
    }

    pub fn get(&self, page: u64) -> Option<&Page> {
        Some(self.pages.get(&(page / PAGE_BYTES))?)
    }

    pub fn take(&mut self, page: u64) -> Option<()> {
        let mut bytes = Box::try_new_in([0; PAGE_BYTES as usize], Pages).ok()?;
        (read_data(page, &mut *bytes) && self.pages.try_reserve(1).is_ok()).then_some(())?;
        self.pages.insert(page / PAGE_BYTES, bytes);
        Some(())
    }

    /// False if there is no memory for that, as below.
    pub fn revoke_in(&mut self, range: &Range<u64>) -> bool {
        self.revoke_unless(|page, _| page + PAGE_BYTES <= range.start || range.end <= page)
    }

    /// Revokes the pages that are no longer `is_fit`, or have other bytes.
    pub fn revoke_changed(&mut self, is_fit: impl Fn(u64) -> bool) -> bool {
        let mut now = [0; PAGE_BYTES as usize];
        self.revoke_unless(|page, before| {
            is_fit(page) && read_data(page, &mut now) && now == *before
        })
    }

    fn revoke_unless(&mut self, mut holds: impl FnMut(u64, &Page) -> bool) -> bool {
        let mut is_noted = true;
        self.pages.retain(|number, bytes| {
            let holds = holds(number * PAGE_BYTES, bytes);
            is_noted &= holds || try_push(&mut self.revoked, number * PAGE_BYTES).is_ok();
            holds
        });
        is_noted
    }
}
