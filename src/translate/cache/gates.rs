//! Discarding the copies of one page of [revocable](crate::translate::host::Trust::Revocable) code.
//!
//! Every way into such a page's copies leads through a *gate*, at which nothing is pending. Closing the
//! gates makes the copies unreachable. They stay where they are, so their counts hold.

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;

use crate::translate::address_map::AddressMap;
use crate::translate::arch::Site;
use crate::translate::host::PAGE_BYTES;

/// What leads to the copy of an address.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub address: u64,
    /// `None` stands for the map of blocks.
    pub gate: Option<Site>,
}

pub(super) struct Gates<A: Allocator> {
    /// Each with the position of the one before it in its page.
    entries: Vec<(Entry, Option<u32>), A>,
    latest_of_page: AddressMap<u32, A, 1>,
}

impl<A: Allocator + Default> Default for Gates<A> {
    fn default() -> Self {
        Self {
            entries: Vec::new_in(A::default()),
            latest_of_page: AddressMap::default(),
        }
    }
}

impl<A: Allocator> Gates<A> {
    /// `None` if there is no memory for it.
    pub fn add(&mut self, entry: Entry) -> Option<()> {
        self.entries.try_reserve(1).ok()?;
        self.latest_of_page.try_reserve(1).ok()?;
        let position = self.entries.len() as u32;
        let earlier = (self.latest_of_page).insert(entry.address / PAGE_BYTES, position);
        self.entries.push((entry, earlier));
        Some(())
    }

    /// Removes one of the entries of the page that starts at `page`.
    pub fn take(&mut self, page: u64) -> Option<Entry> {
        let (entry, earlier) =
            self.entries[self.latest_of_page.remove(&(page / PAGE_BYTES))? as usize];
        self.latest_of_page
            .extend(earlier.map(|it| (page / PAGE_BYTES, it)));
        Some(entry)
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.latest_of_page.clear();
    }
}
