//! Pairing the threads of one run with those of another. Their numbers cannot be used for that,
//! because threads start in any order.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::track::ThreadTrace;

/// Pairs of indices into the two runs. The surest matches are made first.
pub fn pair(runs: [&[ThreadTrace]; 2]) -> Vec<[usize; 2]> {
    let mut matcher = Matcher {
        runs,
        is_taken: runs.map(|run| vec![false; run.len()]),
        pairs: Vec::new(),
    };
    matcher.pair_equal(|track| (&track.thread.name, track.arguments, &track.packed_steps));
    matcher.pair_equal(|track| (&track.thread.name, &track.packed_steps));
    for namesakes in matcher.free_by(|track| &track.thread.name) {
        matcher.pair_closest(&namesakes);
    }
    // A name can hold something that changes from run to run, such as a process id.
    matcher.pair_equal(|track| (track.arguments, &track.packed_steps));
    matcher.pair_equal(|track| &track.packed_steps);
    matcher.pairs.sort_unstable();
    matcher.pairs
}

struct Matcher<'a> {
    runs: [&'a [ThreadTrace]; 2],
    is_taken: [Vec<bool>; 2],
    pairs: Vec<[usize; 2]>,
}

impl<'a> Matcher<'a> {
    /// Groups of the threads that have no partner yet, from each run, lightest first.
    fn free_by<K: Ord>(&self, key: impl Fn(&'a ThreadTrace) -> K) -> Vec<[Vec<usize>; 2]> {
        let mut groups = BTreeMap::<K, [Vec<usize>; 2]>::new();
        for (side, run) in self.runs.into_iter().enumerate() {
            let mut free: Vec<usize> = (0..run.len())
                .filter(|at| !self.is_taken[side][*at])
                .collect();
            free.sort_by_key(|at| run[*at].weight);
            for at in free {
                groups.entry(key(&run[at])).or_default()[side].push(at);
            }
        }
        groups.into_values().collect()
    }

    fn take(&mut self, pair: [usize; 2]) {
        self.is_taken[0][pair[0]] = true;
        self.is_taken[1][pair[1]] = true;
        self.pairs.push(pair);
    }

    fn pair_equal<K: Ord>(&mut self, key: impl Fn(&'a ThreadTrace) -> K) {
        for [ours, theirs] in self.free_by(key) {
            ours.into_iter()
                .zip(theirs)
                .for_each(|pair| self.take(pair.into()));
        }
    }

    /// Pairs those with the longest common start first. In sorted order they are neighbours, which
    /// saves comparing every thread with every other.
    fn pair_closest(&mut self, group: &[Vec<usize>; 2]) {
        let runs = self.runs;
        let track = |(side, at): (usize, usize)| &runs[side][at];
        let mut sorted: Vec<(usize, usize)> = (0..2)
            .flat_map(|side| group[side].iter().map(move |at| (side, *at)))
            .collect();
        sorted.sort_by_key(|member| &track(*member).packed_steps);
        let candidate = |left: usize, right: usize| {
            (sorted[left].0 != sorted[right].0).then(|| {
                (
                    track(sorted[left]).shared_steps(track(sorted[right])),
                    left,
                    right,
                )
            })
        };
        let mut free: BTreeSet<usize> = (0..sorted.len()).collect();
        let mut candidates: BinaryHeap<_> = (1..sorted.len())
            .filter_map(|right| candidate(right - 1, right))
            .collect();
        while let Some((_, left, right)) = candidates.pop() {
            if !(free.contains(&left) && free.contains(&right)) {
                continue;
            }
            let mut pair = [0; 2];
            for member in [left, right] {
                free.remove(&member);
                pair[sorted[member].0] = sorted[member].1;
            }
            self.take(pair);
            if let (Some(before), Some(after)) =
                (free.range(..left).next_back(), free.range(right..).next())
            {
                candidates.extend(candidate(*before, *after));
            }
        }
    }
}
