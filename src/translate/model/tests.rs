//! The models alone, against plain references that have none of their shortcuts.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use allocator_api2::alloc::Global;

use super::memory::{NEAR_LINES, STREAM_MISSES, TLB_ENTRIES};
use super::predictor::{CONFIDENCE, HISTORY_BITS, MAX_WEIGHT};
use super::{MemoryModel, Predictor};
use crate::translate::weights::Incident::{self, *};

struct PlainCache {
    ways: usize,
    sets: Vec<VecDeque<u64>>,
}

impl PlainCache {
    fn new(bytes: usize, ways: usize) -> Self {
        let sets = vec![VecDeque::new(); bytes / 64 / ways];
        Self { ways, sets }
    }

    fn hits(&mut self, line: u64) -> bool {
        let position = line as usize % self.sets.len();
        let set = &mut self.sets[position];
        let hits = set.contains(&line);
        if !hits {
            set.push_front(line);
            set.truncate(self.ways);
        }
        hits
    }
}

struct PlainMemory {
    levels: [PlainCache; 3],
    tlb: VecDeque<u64>,
    /// By page, its frame and the lines of its misses.
    pages: HashMap<u64, (u64, Vec<i64>)>,
    frames: u64,
    /// The frames of the latest misses.
    streams: VecDeque<u64>,
    mapped: Vec<Range<u64>>,
}

impl PlainMemory {
    fn new() -> Self {
        let sizes = [(32 << 10, 8), (1 << 20, 8), (32 << 20, 16)];
        Self {
            levels: sizes.map(|(bytes, ways)| PlainCache::new(bytes, ways)),
            tlb: VecDeque::new(),
            pages: HashMap::new(),
            frames: 0,
            streams: VecDeque::new(),
            mapped: Vec::new(),
        }
    }

    fn access(&mut self, address: u64) -> Vec<Incident> {
        let mut incidents = Vec::new();
        if self.levels[0].hits(address / 64) {
            return incidents;
        }
        let (frame, misses) = self.pages.entry(address / 4096).or_insert_with(|| {
            incidents
                .extend((self.mapped.iter().any(|it| it.contains(&address))).then_some(PageFault));
            self.frames += 1;
            (self.frames - 1, Vec::new())
        });
        if !self.tlb.contains(frame) {
            self.tlb.push_front(*frame);
            self.tlb.truncate(TLB_ENTRIES as usize);
            incidents.push(TlbMiss);
        }
        if !self.streams.contains(frame) {
            misses.clear();
        }
        self.streams.push_front(*frame);
        self.streams.truncate(STREAM_MISSES as usize);
        misses.push((address % 4096 / 64) as i64);
        let is_prefetched = match misses[..] {
            [.., b, c] if b == c => false,
            [.., b, c] if b.abs_diff(c) <= NEAR_LINES => true,
            [.., a, b, c] => c - b == b - a,
            _ => false,
        };
        let line = *frame * 64 + address % 4096 / 64;
        let level = self.levels[1..].iter_mut().position(|it| it.hits(line));
        incidents.push(match is_prefetched {
            true => [PrefetchFromL2, PrefetchFromL3, PrefetchFromMemory][level.unwrap_or(2)],
            false => [MissToL2, MissToL3, MissToMemory][level.unwrap_or(2)],
        });
        incidents
    }

    fn map(&mut self, range: Range<u64>) {
        self.pages.retain(|page, _| !range.contains(&(page * 4096)));
        let lines = self.levels[0].sets.iter_mut().flatten();
        (lines.filter(|line| range.contains(&line.wrapping_mul(64)))).for_each(|it| *it = u64::MAX);
        self.mapped.push(range);
    }
}

fn incidents_of(model: &mut MemoryModel<Global>, address: u64) -> Vec<Incident> {
    let mut incidents = Vec::new();
    if !model.is_sure_to_hit(address) {
        model.access(address, |it| incidents.push(it)).unwrap();
    }
    incidents
}

#[test]
fn memory_agrees_with_a_plain_reference() {
    const BASE: u64 = 0x7f00_0000_0000;
    let mut random = fastrand::Rng::with_seed(1);
    let (mut model, mut plain) = (MemoryModel::new().unwrap(), PlainMemory::new());
    let mut seen = Vec::new();
    for _ in 0..400 {
        let extent = 1 << random.u32(12..26);
        let (start, stride) = (BASE + random.u64(..extent), random.u64(1..400));
        if random.u8(..20) == 0 {
            let range = start & !4095..(start & !4095) + 4096 * random.u64(1..3000);
            model.map(range.clone());
            plain.map(range);
        }
        let is_scattered = random.bool();
        for step in 0..400 {
            let address = match is_scattered {
                true => BASE + random.u64(..extent),
                false => start + step * stride,
            };
            let incidents = incidents_of(&mut model, address);
            assert_eq!(incidents, plain.access(address), "{address:x}");
            seen.extend(incidents);
        }
    }
    let of_memory = Incident::ALL.iter().take_while(|it| **it != RepeatedLine);
    assert!(of_memory.chain([&PageFault]).all(|it| seen.contains(it)));
}

#[test]
fn each_level_holds_its_size_wherever_the_pages_lie() {
    for (bytes, incident) in [
        (32 << 10, None),
        (1 << 20, Some(PrefetchFromL2)),
        (32 << 20, Some(PrefetchFromL3)),
        (40 << 20, Some(PrefetchFromMemory)),
    ] {
        let mut model = MemoryModel::new().unwrap();
        // By their own addresses, all these pages would compete for the same sets.
        let lines = (0..bytes)
            .step_by(64)
            .map(|at| (at / 4096) << 24 | (at % 4096));
        lines
            .clone()
            .for_each(|it| _ = incidents_of(&mut model, it));
        for address in lines {
            let incidents = incidents_of(&mut model, address);
            assert!(address % 4096 == 0 || incidents == incident.as_slice());
        }
    }
}

#[test]
fn a_page_faults_once_for_each_time_that_it_is_mapped() {
    let mut model = MemoryModel::new().unwrap();
    let faults = |model: &mut _| incidents_of(model, 0x5000).contains(&PageFault);
    assert!(!faults(&mut model));
    for _ in 0..2 {
        model.map(0x4000..0x8000);
        assert_eq!([faults(&mut model), faults(&mut model)], [true, false]);
    }
    model.unmap(0..u64::MAX);
    assert!(!faults(&mut model));
}

/// How many of the last 10,000 of these directions are mispredicted, by the model and by a reference
/// in which no two weights share a place.
fn direction_misses(mut branch: impl FnMut(usize) -> (u32, bool)) -> [usize; 2] {
    let mut model = Predictor::<Global>::new().unwrap();
    let (mut weights, mut history) = (HashMap::<_, i32>::new(), vec![false; 32]);
    let mut misses = [0, 0];
    for step in 0..20_000 {
        let (key, is_taken) = branch(step);
        let places =
            HISTORY_BITS.map(|bits| (key, history[history.len() - bits as usize..].to_vec()));
        let sum: i32 = places.iter().filter_map(|it| weights.get(it)).sum();
        let is_sure = if is_taken {
            sum > CONFIDENCE
        } else {
            sum <= -CONFIDENCE
        };
        for place in places.into_iter().filter(|_| !is_sure) {
            let (weight, most) = (weights.entry(place).or_default(), i32::from(MAX_WEIGHT));
            *weight = (*weight + if is_taken { 1 } else { -1 }).clamp(-most, most);
        }
        history.push(is_taken);
        let mut missed = [false, (sum > 0) != is_taken];
        model.follow_directions([(0, key, is_taken)].into_iter(), |_| missed[0] = true);
        misses = [0, 1].map(|at| misses[at] + usize::from(missed[at] && step >= 10_000));
    }
    misses
}

#[test]
fn patterns_are_learnt_and_chance_is_not() {
    assert_eq!(direction_misses(|step| (7, step % 20 != 0)), [0, 0]);
    assert_eq!(
        direction_misses(|step| (step as u32 % 3, step % 7 < 3)),
        [0, 0]
    );
    for (percent_taken, expected) in [(50, 4700..5300), (95, 400..750)] {
        let mut random = fastrand::Rng::with_seed(1);
        let [model, plain] = direction_misses(|_| (7, random.u8(..100) < percent_taken));
        assert!(expected.contains(&model) && model.abs_diff(plain) < plain / 20);
    }
}

#[test]
fn targets_are_learnt_from_those_before_them() {
    let misses = |target: &mut dyn FnMut(u64) -> u64| {
        let mut model = Predictor::<Global>::new().unwrap();
        let missed = (0..2000).filter(|step| model.misses_target(7, 16 * target(*step)));
        missed.filter(|step| *step >= 1000).count()
    };
    assert_eq!(misses(&mut |_| 5), 0);
    assert_eq!(misses(&mut |step| [1, 2, 1, 3, 4][step as usize % 5]), 0);
    let mut random = fastrand::Rng::with_seed(1);
    assert!((700..800).contains(&misses(&mut |_| random.u64(..4))));
}
