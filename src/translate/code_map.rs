//! The parts of a process's memory that are code, or have been since they were mapped.

use std::ffi::c_int;
use std::ops::Range;

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;

use super::host::PAGE_BYTES;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CodeMapping<T> {
    pub range: Range<u64>,
    /// As in `maps`.
    pub permissions: [u8; 4],
    /// That of its file, or 0.
    pub inode: u64,
    /// What else its host knows.
    pub details: T,
}

impl<T> CodeMapping<T> {
    pub fn is_readable_code(&self) -> bool {
        matches!(self.permissions, [b'r', _, b'x', _])
    }

    /// Whether no store can change it.
    pub fn is_sealed(&self) -> bool {
        self.permissions == *b"r-xp"
    }

    /// Whether it is private, and of no file.
    pub fn is_anonymous(&self) -> bool {
        self.inode == 0 && self.permissions[3] == b'p'
    }
}

/// The mappings are in the order of their addresses.
pub(crate) struct CodeMap<T, A: Allocator>(pub Vec<CodeMapping<T>, A>);

impl<T: Clone, A: Allocator> CodeMap<T, A> {
    pub fn overlapping(&self, range: &Range<u64>) -> &[CodeMapping<T>] {
        &self.0[self.positions(range)]
    }

    pub fn at(&self, address: u64) -> Option<&CodeMapping<T>> {
        self.overlapping(&(address..address.saturating_add(1)))
            .first()
    }

    pub fn at_mut(&mut self, address: u64) -> Option<&mut CodeMapping<T>> {
        let positions = self.positions(&(address..address.saturating_add(1)));
        self.0[positions].first_mut()
    }

    /// Whether it can follow this `mprotect`. A JIT makes too many to read the mappings for each.
    pub fn can_follow(&self, range: &Range<u64>, protection: c_int) -> bool {
        let covered = self
            .overlapping(range)
            .iter()
            .try_fold(range.start, |end, it| {
                (it.is_anonymous() && it.range.start <= end).then_some(it.range.end)
            });
        !range.is_empty()
            && covered >= Some(range.end)
            && protection & !(libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) == 0
    }

    /// Call it when such a call has succeeded. False, with nothing changed, if it cannot be followed.
    pub fn follow(&mut self, range: &Range<u64>, protection: c_int) -> bool {
        if !self.can_follow(range, protection) || self.0.try_reserve(2).is_err() {
            return false;
        }
        let (positions, end) = (
            self.positions(range),
            range.end.next_multiple_of(PAGE_BYTES),
        );
        let [mut before, mut after] =
            [positions.start, positions.end - 1].map(|at| self.0[at].clone());
        let letter = |flag, letter| if protection & flag == 0 { b'-' } else { letter };
        let changed = CodeMapping {
            range: range.start..end,
            permissions: [
                letter(libc::PROT_READ, b'r'),
                letter(libc::PROT_WRITE, b'w'),
                letter(libc::PROT_EXEC, b'x'),
                b'p',
            ],
            ..before.clone()
        };
        (before.range.end, after.range.start) = (range.start, end);
        self.0.drain(positions.clone());
        for piece in [after, changed, before]
            .into_iter()
            .filter(|it| !it.range.is_empty())
        {
            self.0.insert(positions.start, piece);
        }
        true
    }

    fn positions(&self, range: &Range<u64>) -> Range<usize> {
        let first = self.0.partition_point(|it| it.range.end <= range.start);
        first..first + self.0[first..].partition_point(|it| it.range.start < range.end)
    }
}

#[cfg(test)]
mod tests {
    use allocator_api2::alloc::Global;

    use super::*;

    #[test]
    fn it_follows_just_the_changes_to_its_anonymous_pages() {
        const PAGES: u64 = 24;
        let mapping = |pages: Range<u64>, inode| CodeMapping {
            range: pages.start * PAGE_BYTES..pages.end * PAGE_BYTES,
            permissions: *b"r-xp",
            inode,
            details: (),
        };
        let mut map = CodeMap::<(), Global>(
            [mapping(1..9, 0), mapping(10..18, 0), mapping(18..22, 7)].into(),
        );
        let look = |map: &CodeMap<_, _>, page| {
            map.at(page * PAGE_BYTES)
                .map(|it| (it.inode, it.permissions))
        };
        let mut pages = std::vec::Vec::from_iter((0..PAGES).map(|page| look(&map, page)));
        let (mut random, mut followed) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..2000 {
            let first = random.u64(..PAGES - 4);
            let end = first + random.u64(1..=4);
            let (protection, permissions) =
                [(1, *b"r--p"), (3, *b"rw-p"), (5, *b"r-xp"), (0, *b"---p")][random.usize(..4)];
            let range = first * PAGE_BYTES..end * PAGE_BYTES - random.u64(..PAGE_BYTES);
            let touched = &mut pages[first as usize..end as usize];
            let are_anonymous = touched.iter().all(|it| matches!(it, Some((0, _))));
            assert_eq!(map.follow(&range, protection), are_anonymous);
            if are_anonymous {
                touched.fill(Some((0, permissions)));
                followed += 1;
            }
            assert!(
                (0..PAGES)
                    .map(|page| look(&map, page))
                    .eq(pages.iter().copied())
            );
        }
        assert!(followed > 500, "{followed}");
    }
}
