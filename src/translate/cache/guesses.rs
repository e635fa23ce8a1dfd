//! Choosing the branches to link before they are taken.
//!
//! A request costs as much as a dozen paths, and a path that never runs thins out those that do. So a
//! branch is linked on a guess only while the chance that the program gets there is fair.
//!
//! A new thread mostly runs just what its siblings have, and should need little memory. So a *young*
//! cache guesses only at addresses that another young one has asked for, and at the indirect branches
//! that came after the one that it asks about.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;

use super::exits::{CodeRequest, Need};
use crate::translate::address_map::scatter;

/// The most paths that are copied on a guess with one request.
pub(super) const MAX_GUESSES: usize = 256;
const FAIR_CHANCE: f32 = 0.08;

/// A bit for the hash of each address that a young cache has asked for. A wrong one costs only time.
static ASKED_FOR: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

/// For the hash of a landing's target, the landing that a young cache asked for next, or 0.
static NEXT_LANDINGS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

/// Both are wiped after this many requests, so that what only a few threads need is not copied for all.
const MEMORY: u64 = 8192;
static YOUNG_REQUESTS: AtomicU64 = AtomicU64::new(0);

/// What is known of the target of a stub.
pub(super) struct Target {
    pub address: u64,
    pub has_copy: bool,
}

/// How a branch leaves its block.
#[derive(Clone, Copy)]
pub(super) enum Way {
    Straight,
    FallThrough,
    Backward,
    Forward { bytes: u64 },
}

impl Way {
    pub fn of_jump(from: u64, to: u64) -> Self {
        to.checked_sub(from)
            .map_or(Self::Backward, |bytes| Self::Forward { bytes })
    }

    /// The chance that it is ever taken, if its block runs.
    fn chance(self) -> f32 {
        match self {
            Self::Straight => 1.0,
            Self::FallThrough => 0.85,
            Self::Backward => 0.7,
            Self::Forward { bytes: ..256 } => 0.6,
            // Compilers move rare code to the end of its function, or out of it.
            Self::Forward { .. } => 0.1,
        }
    }
}

#[derive(Default)]
pub(super) struct Guesses {
    /// The chance that the code which is being written runs.
    chance: f32,
    is_young: bool,
    /// The stubs of the branches that this request has added, each with its chance.
    candidates: ArrayVec<(u32, f32), MAX_GUESSES>,
    /// How many of them have been linked, or passed over.
    passed: usize,
    /// The target of the latest landing, while the cache is young.
    landing: u64,
}

impl Guesses {
    /// Call it before the code of a request is written.
    pub fn restart(&mut self, address: u64, is_young: bool) {
        if is_young {
            if YOUNG_REQUESTS.fetch_add(1, Relaxed) % MEMORY == MEMORY - 1 {
                (ASKED_FOR.iter().chain(&NEXT_LANDINGS)).for_each(|it| it.store(0, Relaxed));
            }
            let (word, bit) = place_of(address);
            word.fetch_or(bit, Relaxed);
        }
        (self.chance, self.is_young) = (1.0, is_young);
        self.candidates.clear();
        self.passed = 0;
    }

    /// Call it when a young cache has got a landing. Returns the one that is likely to be needed next.
    pub fn after_landing(&mut self, request: CodeRequest) -> Option<CodeRequest> {
        let next_of = |address| &NEXT_LANDINGS[scatter(address) % NEXT_LANDINGS.len()];
        let before = std::mem::replace(&mut self.landing, request.address);
        let is_call = request.need == Need::IndirectCall;
        next_of(before).store(request.address << 1 | u64::from(is_call), Relaxed);
        let next = next_of(request.address).load(Relaxed);
        (next != 0).then_some(CodeRequest {
            address: next >> 1,
            need: [Need::IndirectJump, Need::IndirectCall][next as usize % 2],
        })
    }

    pub fn add(&mut self, stub: u32, way: Way) {
        let chance = self.chance * way.chance();
        // A link to a copy that exists costs a quarter as much as a path.
        if self.is_young || chance >= FAIR_CHANCE / 4.0 {
            let _ = self.candidates.try_push((stub, chance));
        }
    }

    /// Call it when a stub is to stand for another branch.
    pub fn remove(&mut self, stub: u32) {
        // Only the open end's ever is, and that was added last.
        if self.candidates[self.passed..]
            .last()
            .is_some_and(|it| it.0 == stub)
        {
            self.candidates.pop();
        }
    }

    /// The next stub to link, which is `preferred` if that is likely enough.
    pub fn next(
        &mut self,
        preferred: Option<u32>,
        target: impl Fn(u32) -> Option<Target>,
    ) -> Option<u32> {
        let is_worth = |&(stub, chance): &(u32, f32)| match self.is_young {
            true => target(stub)
                .map(|it| place_of(it.address))
                .is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0),
            false => chance >= FAIR_CHANCE || target(stub).is_some_and(|it| it.has_copy),
        };
        let is_preferred = |it: &(u32, f32)| Some(it.0) == preferred && is_worth(it);
        let waiting = &self.candidates[self.passed..];
        let (stub, chance) = match waiting.last().is_some_and(is_preferred) {
            true => self.candidates.pop()?,
            false => {
                self.passed += waiting.iter().position(is_worth)? + 1;
                self.candidates[self.passed - 1]
            }
        };
        self.chance = chance;
        Some(stub)
    }
}

fn place_of(address: u64) -> (&'static AtomicU64, u64) {
    let hash = scatter(address);
    (&ASKED_FOR[hash / 64], 1 << (hash % 64))
}
