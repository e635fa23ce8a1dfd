//! How often each instruction of a command's files has run.
//!
//! A compiler runs millions of instructions, and one map of them all would miss the CPU's caches for
//! each. They come mostly in order, so each page has a list, whose repeats are merged now and then.

use std::collections::BTreeMap;
use std::iter;

use crate::functions::FileOffset;
use crate::translate::host::PAGE_BYTES;
use crate::translate::weights::Work;

/// A shorter list is not worth merging.
const SHORT_LIST: usize = 512;

#[derive(Default)]
pub(super) struct Runs {
    /// Each page's position among the lists. Code that is in no file counts as one page.
    pages: BTreeMap<Option<FileOffset>, usize>,
    lists: Vec<Vec<EqualRun>>,
    last_page: Option<(Option<FileOffset>, usize)>,
}

/// Neighbouring instructions that have run equally often, as those of a block mostly have.
#[derive(Clone, Copy)]
struct EqualRun {
    in_page: u16,
    /// A bit for each byte from there on, which is set if one of the instructions starts at it.
    starts: u32,
    /// That of the last one. The others are plain instructions.
    work: Work,
    runs: u64,
}

impl Runs {
    #[inline]
    pub fn add(&mut self, place: Option<FileOffset>, runs: u64, work: Work) {
        let in_page = place.map_or(0, |it| it.offset % PAGE_BYTES);
        let page = place.map(|it| FileOffset {
            offset: it.offset - in_page,
            ..it
        });
        let in_page = in_page as u16;
        let tallies = self.list_of(page);
        if let Some(last) = tallies.last_mut()
            && let Some(start) = last.bit_to_append(in_page, runs)
        {
            last.starts |= start;
            last.work = work;
            return;
        }
        if tallies.len() == tallies.capacity() && tallies.len() >= SHORT_LIST {
            merge(tallies);
            tallies.reserve_exact(tallies.len());
        }
        tallies.push(EqualRun {
            in_page,
            starts: 1,
            work,
            runs,
        });
    }

    /// Places, runs and kinds of work. Places mostly rise, and one may come several times.
    pub fn iter(&self) -> impl Iterator<Item = (Option<FileOffset>, u64, Work)> {
        self.pages.iter().flat_map(|(page, position)| {
            let mut tallies = self.lists[*position].clone();
            merge(&mut tallies);
            let instructions = tallies.into_iter().flat_map(EqualRun::instructions);
            instructions.map(|(in_page, runs, work)| {
                let place = page.map(|it| FileOffset {
                    offset: it.offset + in_page,
                    ..it
                });
                (place, runs, work)
            })
        })
    }

    #[inline]
    fn list_of(&mut self, page: Option<FileOffset>) -> &mut Vec<EqualRun> {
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

impl EqualRun {
    /// The bit of `starts` for an instruction, if that can be this tally's new last one.
    fn bit_to_append(&self, in_page: u16, runs: u64) -> Option<u32> {
        let start = 1_u32.checked_shl(in_page.checked_sub(self.in_page)?.into())?;
        (start > self.starts && runs == self.runs && self.work == Work::default()).then_some(start)
    }

    fn instructions(self) -> impl Iterator<Item = (u64, u64, Work)> {
        let without_first = |starts: &u32| Some(starts & (starts - 1)).filter(|rest| *rest != 0);
        iter::successors(Some(self.starts), without_first).map(move |starts| {
            let in_page = u64::from(self.in_page) + u64::from(starts.trailing_zeros());
            let is_last = starts.is_power_of_two();
            (
                in_page,
                self.runs,
                if is_last { self.work } else { Work::default() },
            )
        })
    }
}

fn merge(tallies: &mut Vec<EqualRun>) {
    let key = |tally: &EqualRun| (tally.in_page, tally.starts, tally.work);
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
    use crate::translate::weights::Class;

    fn class_of(is_jump: bool) -> Work {
        if is_jump { Class::Jump } else { Class::Plain }.into()
    }

    #[test]
    fn repeats_add_up_and_take_no_more_room() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut runs, mut sums) = (Runs::default(), BTreeMap::new());
        for _ in 0..200_000 {
            let place = (random.u8(..20) > 0).then(|| FileOffset {
                file: random.usize(..2),
                offset: random.u64(3500..4500),
            });
            let (count, class) = (random.u64(1..1000), class_of(random.bool()));
            runs.add(place, count, class);
            *sums.entry((place, class)).or_default() += count;
        }
        let room: usize = runs.lists.iter().map(Vec::capacity).sum();
        assert!(room < 3 * sums.len(), "{room}");
        let expected = (sums.into_iter()).map(|((place, class), sum)| (place, sum, class));
        assert!(runs.iter().eq(expected));
    }

    #[test]
    fn overlapping_blocks_add_up_and_stop_taking_room() {
        const CODE: std::ops::Range<u64> = 3500..4500;
        let mut random = fastrand::Rng::with_seed(1);
        let lengths = Vec::from_iter((0..2 * CODE.end).map(|_| random.u64(1..=15)));
        let (mut runs, mut sums) = (Runs::default(), BTreeMap::new());
        let mut room_after_more_blocks = || {
            for _ in 0..50_000 {
                let file = (random.u8(..20) > 0).then(|| random.usize(..2));
                let (mut offset, mut count) = (random.u64(CODE), random.u64(1..4));
                for _ in 0..8 {
                    let place = file.map(|file| FileOffset { file, offset });
                    let class = class_of(offset % 7 == 0);
                    runs.add(place, count, class);
                    *sums.entry((place, class)).or_default() += count;
                    offset += lengths[offset as usize];
                    // A signal can leave the rest of a block with fewer runs.
                    count -= u64::from(count > 1 && random.u8(..50) == 0);
                }
            }
            runs.lists.iter().map(Vec::capacity).sum::<usize>()
        };
        let rooms: [usize; 4] = std::array::from_fn(|_| room_after_more_blocks());
        assert!(rooms[3] < 2 * rooms[0], "{rooms:?}");

        let mut found = BTreeMap::<_, u64>::new();
        for (place, count, class) in runs.iter() {
            *found.entry((place, class)).or_default() += count;
        }
        assert_eq!(found, sums);
    }
}
