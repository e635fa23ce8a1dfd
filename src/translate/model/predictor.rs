//! Predicting the directions of conditional branches, and the targets of indirect ones.
//!
//! A branch is known by a *key*, a number that is the same in every run. Returns are always predicted.

use allocator_api2::alloc::Allocator;
use allocator_api2::boxed::Box;

use super::table::table;

/// How many of the latest directions choose a weight, for each of the tables.
pub(super) const HISTORY_BITS: [u32; 3] = [0, 10, 32];
const WEIGHT_BITS: u32 = 15;
pub(super) const MAX_WEIGHT: i8 = 15;
/// A right prediction that is at least this sure teaches nothing.
pub(super) const CONFIDENCE: i32 = 4;
const TARGET_BITS: u32 = 12;
/// Each of the latest four targets has this many bits of the path.
const PATH_BITS: u32 = 8;
/// Saved counts depend on it, so it is not shared with any other hash.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

pub(crate) struct Predictor<A: Allocator> {
    /// A hashed perceptron: the sign of the sum of one weight from each table is the prediction.
    weights: Box<[i8; HISTORY_BITS.len() << WEIGHT_BITS], A>,
    history: u32,
    /// The last target of each branch, and its last after each path of targets.
    targets: Box<[LastTarget; 2 << TARGET_BITS], A>,
    path: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct LastTarget {
    context: u64,
    target: u64,
}

impl<A: Allocator + Default> Predictor<A> {
    pub fn new() -> Option<Self> {
        Some(Self {
            weights: table(0)?,
            history: 0,
            targets: table(LastTarget::default())?,
            path: 0,
        })
    }
}

impl<A: Allocator> Predictor<A> {
    pub fn forget(&mut self) {
        self.weights.fill(0);
        self.targets.fill(LastTarget::default());
        (self.history, self.path) = (0, 0);
    }

    /// Learns from branches that are each a tag, a key and whether it was taken. `note` gets the tags of
    /// those that were mispredicted.
    #[inline(never)]
    pub fn follow_directions(
        &mut self,
        branches: impl Iterator<Item = (u32, u32, bool)>,
        mut note: impl FnMut(u32),
    ) {
        let tables = self.weights.as_chunks_mut::<{ 1 << WEIGHT_BITS }>().0;
        let mut history = self.history;
        for (tag, key, is_taken) in branches {
            // This is `hash` of the history above the key, without the half that is shifted out.
            let of_key = (u64::from(key).wrapping_mul(GOLDEN_RATIO) >> 32) as u32;
            let places = HISTORY_BITS.map(|bits| {
                let latest = history & ((1_u64 << bits) - 1) as u32;
                let mixed = of_key.wrapping_add(latest.wrapping_mul(GOLDEN_RATIO as u32));
                (mixed >> (32 - WEIGHT_BITS)) as usize
            });
            history = history << 1 | u32::from(is_taken);
            let sum: i32 = (tables.iter().zip(places))
                .map(|(table, at)| i32::from(table[at]))
                .sum();
            // A sum of 0 predicts that the branch is not taken.
            let agreement = -sum ^ -i32::from(is_taken);
            if agreement < CONFIDENCE {
                let step = 2 * i8::from(is_taken) - 1;
                for (table, at) in tables.iter_mut().zip(places) {
                    table[at] = (table[at] + step).clamp(-MAX_WEIGHT, MAX_WEIGHT);
                }
                if agreement < 0 {
                    note(tag);
                }
            }
        }
        self.history = history;
    }

    /// Learns a target, and returns whether it was mispredicted.
    pub fn misses_target(&mut self, key: u32, target: u64) -> bool {
        let contexts = [key.into(), u64::from(self.path) << 32 | u64::from(key)];
        let [alone, after_path] = [0, 1].map(|table| {
            let context = contexts[table];
            let entry = &mut self.targets[table << TARGET_BITS | hash(context, TARGET_BITS)];
            let old = std::mem::replace(entry, LastTarget { context, target });
            (old.context == context).then_some(old.target)
        });
        self.path = self.path << PATH_BITS | hash(target, PATH_BITS) as u32;
        after_path.or(alone) != Some(target)
    }
}

#[inline]
fn hash(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(GOLDEN_RATIO) >> (64 - bits)) as usize
}
