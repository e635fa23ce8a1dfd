//! How often each instruction of a command's files has run.
//!
//! A compiler runs millions of instructions, and one map of them all would miss the CPU's caches for
//! each. They come mostly in order, so each page has a list, whose repeats are merged now and then.

use std::collections::BTreeMap;

use crate::functions::FileOffset;
use crate::translate::program::PAGE_BYTES;

/// A shorter list is not worth merging.
const SHORT_LIST: usize = 512;

#[derive(Default)]
pub(super) struct Runs {
    /// Each page's position among the lists. Code that is in no file counts as one page.
    pages: BTreeMap<Option<FileOffset>, usize>,
    lists: Vec<Vec<Tally>>,
    last_page: Option<(Option<FileOffset>, usize)>,
}

#[derive(Clone, Copy)]
struct Tally {
    in_page: u16,
    is_branch: bool,
    runs: u64,
}

impl Runs {
    pub fn add(&mut self, place: Option<FileOffset>, runs: u64, is_branch: bool) {
        let in_page = place.map_or(0, |it| it.offset % PAGE_BYTES);
        let page = place.map(|it| FileOffset {
            offset: it.offset - in_page,
            ..it
        });
        let tallies = self.list_of(page);
        if tallies.len() == tallies.capacity() && tallies.len() >= SHORT_LIST {
            merge(tallies);
            tallies.reserve_exact(tallies.len());
        }
        tallies.push(Tally {
            in_page: in_page as u16,
            is_branch,
            runs,
        });
    }

    /// Each instruction's place, its runs and whether it is a branch, in the order of the places.
    pub fn iter(&self) -> impl Iterator<Item = (Option<FileOffset>, u64, bool)> {
        self.pages.iter().flat_map(|(page, position)| {
            let mut tallies = self.lists[*position].clone();
            merge(&mut tallies);
            tallies.into_iter().map(|tally| {
                let place = page.map(|it| FileOffset {
                    offset: it.offset + u64::from(tally.in_page),
                    ..it
                });
                (place, tally.runs, tally.is_branch)
            })
        })
    }

    fn list_of(&mut self, page: Option<FileOffset>) -> &mut Vec<Tally> {
        let position = match self.last_page {
            Some((last, position)) if last == page => position,
            _ => *self.pages.entry(page).or_insert_with(|| {
                self.lists.push(Vec::new());
                self.lists.len() - 1
            }),
        };
        self.last_page = Some((page, position));
        &mut self.lists[position]
    }
}

fn merge(tallies: &mut Vec<Tally>) {
    let key = |tally: &Tally| 2 * tally.in_page + u16::from(tally.is_branch);
    tallies.sort_unstable_by_key(key);
    tallies.dedup_by(|later, earlier| {
        let is_repeat = key(later) == key(earlier);
        if is_repeat {
            earlier.runs = earlier.runs.saturating_add(later.runs);
        }
        is_repeat
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_add_up_and_take_no_more_room() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut runs, mut sums) = (Runs::default(), BTreeMap::new());
        for _ in 0..200_000 {
            let place = (random.u8(..20) > 0).then(|| FileOffset {
                file: random.usize(..2),
                offset: random.u64(3500..4500),
            });
            let (count, is_branch) = (random.u64(1..1000), random.bool());
            runs.add(place, count, is_branch);
            *sums.entry((place, is_branch)).or_default() += count;
        }
        let room: usize = runs.lists.iter().map(Vec::capacity).sum();
        assert!(room < 3 * sums.len(), "{room}");
        let expected = (sums.into_iter()).map(|((place, is_branch), sum)| (place, sum, is_branch));
        assert!(runs.iter().eq(expected));
    }
}
