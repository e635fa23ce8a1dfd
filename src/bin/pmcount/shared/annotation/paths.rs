//! Pairing the source files of two builds that were made in different folders.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

/// A path is compared with at most this many others that have the same file name.
const MOST_NAMESAKES: usize = 100;

/// The new path of each file that only the old build has under its old one.
///
/// A path pairs with the one that ends most like it, and at least has its file name. On a tie the
/// beginnings decide, which keeps two versions of a dependency apart from two checkouts.
pub fn moved_files<'a>(
    old: &BTreeSet<&'a str>,
    new: &BTreeSet<&'a str>,
) -> HashMap<&'a str, &'a str> {
    let mut by_name = HashMap::<_, Vec<&str>>::new();
    for path in new.difference(old) {
        by_name
            .entry(path.rsplit('/').next())
            .or_default()
            .push(path);
    }
    let mut candidates = Vec::new();
    for from in old.difference(new) {
        let namesakes = by_name.get(&from.rsplit('/').next()).into_iter().flatten();
        candidates.extend(namesakes.take(MOST_NAMESAKES).map(|to| {
            let at_end = shared(from.rsplit('/'), to.rsplit('/'));
            (
                Reverse((at_end, shared(from.split('/'), to.split('/')))),
                *from,
                *to,
            )
        }));
    }
    candidates.sort_unstable();
    let (mut moved, mut taken) = (HashMap::new(), HashSet::new());
    for (_, from, to) in candidates {
        if !moved.contains_key(from) && taken.insert(to) {
            moved.insert(from, to);
        }
    }
    moved
}

/// How many parts two paths share before they first differ.
fn shared<'a>(one: impl Iterator<Item = &'a str>, other: impl Iterator<Item = &'a str>) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).count()
}
