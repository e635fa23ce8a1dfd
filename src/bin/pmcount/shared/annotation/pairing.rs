//! Pairing the lines of two versions of the user's files, through the edits between them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use pmcount::__program::{LineHash, SourceFile};
use similar::{Algorithm, DiffOp, DiffTag};

use super::paths::moved_files;
use crate::shared::listing::Edit;

/// Past this, the rest of two files is taken to have been rewritten.
const LONGEST_DIFF: Duration = Duration::from_secs(5);

/// Where a line stands in a listing of both versions. Slots sort in the listing's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    /// A position among the [`Pairing::files`].
    pub file: usize,
    /// The line's number or, for a removed line, that of the new line before which it stood.
    pub number: u32,
    pub version: Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// A line that only the old file has, with its number there.
    Removed(u32),
    Latest,
}

impl Slot {
    pub fn latest(file: usize, number: u32) -> Self {
        let version = Version::Latest;
        Self {
            file,
            number,
            version,
        }
    }
}

pub struct Pairing {
    /// The position of each file among the old ones and among the new. The new ones come first, in order.
    pub files: Vec<[Option<usize>; 2]>,
    /// For each old file, its position among the `files` and the slots of its lines.
    old_files: Vec<(usize, Vec<Slot>)>,
    pub edits: BTreeMap<Slot, Edit>,
}

/// A file's position among those of its side, and a line's index in it.
type Position = (usize, usize);

pub fn diff(old: &[LineHash], new: &[LineHash]) -> Vec<DiffOp> {
    let deadline = Some(Instant::now() + LONGEST_DIFF);
    similar::capture_diff_slices_deadline(Algorithm::Patience, old, new, deadline)
}

impl Pairing {
    pub fn of(old: &[&SourceFile], new: &[&SourceFile]) -> Self {
        let mut pairing = Self::of_files(old, new);
        let changes = Vec::from_iter(pairing.files.iter().map(|sides| match *sides {
            [Some(from), Some(to)] if ![old[from], new[to]].iter().any(is_unknown) => {
                diff(&old[from].hashes, &new[to].hashes)
            }
            _ => Vec::new(),
        }));
        let mut unpaired = [old, new].map(all_lines);
        for (file, (sides, changes)) in pairing.files.clone().iter().zip(&changes).enumerate() {
            let [Some(from), Some(to)] = *sides else {
                continue;
            };
            if changes.is_empty() {
                unpaired[0].retain(|it| it.0 != from);
                unpaired[1].retain(|it| it.0 != to);
            }
            for kept in changes.iter().filter(|it| it.tag() == DiffTag::Equal) {
                for (before, after) in kept.old_range().zip(kept.new_range()) {
                    pairing.pair((from, before), (file, after), &mut unpaired);
                }
            }
        }
        pairing.pair_moved_lines([old, new], &mut unpaired);
        for (file, changes) in changes.iter().enumerate() {
            for change in changes.iter().filter(|it| it.tag() != DiffTag::Equal) {
                pairing.add_edit(file, change, &unpaired);
            }
        }
        pairing
    }

    /// The slot of a line of an old file. Lines whose text is not known keep their numbers.
    pub fn slot_of_old(&self, file: usize, number: u32) -> Slot {
        let (file, slots) = &self.old_files[file];
        let paired = slots.get((number as usize).wrapping_sub(1));
        paired.copied().unwrap_or(Slot::latest(*file, number))
    }

    /// Pairs the files, and leaves each line at its number.
    fn of_files(old: &[&SourceFile], new: &[&SourceFile]) -> Self {
        let [old_paths, new_paths] =
            [old, new].map(|side| BTreeSet::from_iter(side.iter().map(|it| it.path.as_str())));
        let moved = moved_files(&old_paths, &new_paths);
        let positions: HashMap<&str, usize> = new.iter().map(|it| &*it.path).zip(0..).collect();
        let mut files = Vec::from_iter((0..new.len()).map(|at| [None, Some(at)]));
        let mut old_files = Vec::new();
        for (at, file) in old.iter().enumerate() {
            let path = moved.get(&*file.path).copied().unwrap_or(&file.path);
            let position = positions.get(path).copied().unwrap_or(files.len());
            files.resize(files.len().max(position + 1), [None; 2]);
            files[position][0] = Some(at);
            let slots = (0..file.hashes.len()).map(|line| slot_at((position, line)));
            old_files.push((position, slots.collect()));
        }
        Self {
            files,
            old_files,
            edits: BTreeMap::new(),
        }
    }

    /// Returns whether both lines were free to be paired.
    fn pair(&mut self, from: Position, to: Position, unpaired: &mut Unpaired) -> bool {
        let are_free = unpaired[0].contains(&from) && unpaired[1].remove(&to);
        if are_free {
            unpaired[0].remove(&from);
            self.old_files[from.0].1[from.1] = slot_at(to);
        }
        are_free
    }

    /// A diff shows moved code as removed and added. So a line that each side has just once is paired
    /// wherever it went, even in another file, and takes its equal neighbours along.
    fn pair_moved_lines(&mut self, sides: [&[&SourceFile]; 2], unpaired: &mut Unpaired) {
        let hash = |side: usize, (file, line): Position| sides[side][file].hashes.get(line);
        let mut places = BTreeMap::<_, [Vec<Position>; 2]>::new();
        for (side, files) in sides.into_iter().enumerate() {
            for position in all_lines(files) {
                places.entry(hash(side, position)).or_default()[side].push(position);
            }
        }
        for [before, after] in places.values() {
            let (&[from], &[to]) = (&before[..], &after[..]) else {
                continue;
            };
            if !self.pair(from, to, unpaired) {
                continue;
            }
            for step in [1, -1] {
                let next = |(file, line): Position| (file, line.wrapping_add_signed(step));
                let (mut from, mut to) = (next(from), next(to));
                while hash(0, from) == hash(1, to) && self.pair(from, to, unpaired) {
                    (from, to) = (next(from), next(to));
                }
            }
        }
    }

    /// Where as many lines were added as removed, each is taken to be the other's new form.
    fn add_edit(&mut self, file: usize, change: &DiffOp, unpaired: &Unpaired) {
        let Some(from) = self.files[file][0] else {
            return;
        };
        let (mut removed, mut added): (Vec<_>, Vec<_>) =
            (change.old_range().collect(), change.new_range().collect());
        removed.retain(|line| unpaired[0].contains(&(from, *line)));
        added.retain(|line| unpaired[1].contains(&(file, *line)));
        let added = Vec::from_iter(added.into_iter().map(|line| slot_at((file, line))));
        self.edits.extend(added.iter().map(|it| (*it, Edit::Added)));
        for (at, &line) in removed.iter().enumerate() {
            let gone = Slot {
                version: Version::Removed(line as u32 + 1),
                ..slot_at((file, change.new_range().start))
            };
            let (slot, edit) = match added.len() == removed.len() {
                true => (added[at], Edit::Rewritten),
                false => (gone, Edit::Removed),
            };
            self.old_files[from].1[line] = slot;
            self.edits.insert(slot, edit);
        }
    }
}

/// The old lines and the new that have no partner yet.
type Unpaired = [BTreeSet<Position>; 2];

fn is_unknown(file: &&SourceFile) -> bool {
    file.hashes.is_empty()
}

fn all_lines(files: &[&SourceFile]) -> BTreeSet<Position> {
    let files = files.iter().enumerate();
    (files.flat_map(|(at, file)| (0..file.hashes.len()).map(move |line| (at, line)))).collect()
}

fn slot_at((file, line): Position) -> Slot {
    Slot::latest(file, line as u32 + 1)
}
