//! The events of the translator, and what each piece of work adds to them. A new event needs only this file.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, BitOr, Index, Mul, Neg, Sub};

/// Where an instruction passes control to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Class {
    #[default]
    Plain,
    Jump,
    Call,
    Return,
    Syscall,
}

/// What an instruction does each time that it runs. All but the class is filled in only if asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Operation {
    pub class: Class,
    pub loads: bool,
    pub stores: bool,
    /// Its share of its block's cycles, when every access hits and every branch is predicted.
    pub cycles: u8,
}

impl Operation {
    /// The sum over the longest run of blocks that is counted at once must fit in [`BlockWeights`].
    pub const MAX_CYCLES: u8 = 120;
}

/// What happens in only some runs of an instruction, as a model or a probe has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Incident {
    /// An access misses the first-level cache, and waits for a line from there.
    MissToL2,
    MissToL3,
    MissToMemory,
    /// The prefetcher has brought an access's line from there, which only takes bandwidth.
    PrefetchFromL2,
    PrefetchFromL3,
    PrefetchFromMemory,
    TlbMiss,
    /// A `rep` instruction reads or writes one more line.
    RepeatedLine,
    Misprediction,
    /// The first touch of a page that the thread has mapped.
    PageFault,
    KernelEntry,
    Allocation,
    AllocatedByte,
}

impl Incident {
    pub const ALL: [Self; 13] = [
        Self::MissToL2,
        Self::MissToL3,
        Self::MissToMemory,
        Self::PrefetchFromL2,
        Self::PrefetchFromL3,
        Self::PrefetchFromMemory,
        Self::TlbMiss,
        Self::RepeatedLine,
        Self::Misprediction,
        Self::PageFault,
        Self::KernelEntry,
        Self::Allocation,
        Self::AllocatedByte,
    ];

    /// A CPU overlaps misses with other work, so they cost less than their latencies. Saved counts
    /// depend on these, and docs/models.md lists them.
    fn cycles(self) -> u64 {
        match self {
            Self::MissToL2 => 3,
            Self::MissToL3 => 15,
            Self::MissToMemory => 60,
            Self::PrefetchFromL2 => 1,
            Self::PrefetchFromL3 => 4,
            Self::PrefetchFromMemory => 10,
            Self::TlbMiss => 15,
            Self::RepeatedLine => 1,
            Self::Misprediction => 16,
            Self::PageFault => 2000,
            Self::KernelEntry => 400,
            Self::Allocation | Self::AllocatedByte => 0,
        }
    }
}

/// Whatever is counted at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Work {
    Instruction(Operation),
    Incident(Incident),
}

impl Default for Work {
    fn default() -> Self {
        Class::Plain.into()
    }
}

impl From<Class> for Work {
    fn from(class: Class) -> Self {
        Self::Instruction(Operation {
            class,
            ..Operation::default()
        })
    }
}

/// What modelled cycles were spent on, other than ordinary instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "kebab-case")
)]
#[non_exhaustive]
pub enum Cost {
    /// Waiting for the caches and the TLB.
    CacheMisses,
    /// Scanning, copying or filling memory that is not in the first-level cache, or with `rep`.
    MemoryTraffic,
    /// Mispredicted branches.
    BranchMisses,
    /// First touches of newly mapped memory.
    PageFaults,
    /// Entering the kernel.
    SystemCalls,
    /// Divisions, atomics and the like.
    SlowInstructions,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CacheMisses => "cache misses",
            Self::MemoryTraffic => "memory traffic",
            Self::BranchMisses => "branch misses",
            Self::PageFaults => "page faults",
            Self::SystemCalls => "system calls",
            Self::SlowInstructions => "slow instructions",
        })
    }
}

impl Work {
    pub fn cost(self) -> Option<Cost> {
        use Incident::*;
        const SLOW: u8 = 4;
        match self {
            Self::Instruction(it) => (it.cycles >= SLOW).then_some(Cost::SlowInstructions),
            Self::Incident(MissToL2 | MissToL3 | MissToMemory | TlbMiss) => Some(Cost::CacheMisses),
            Self::Incident(PrefetchFromL2 | PrefetchFromL3 | PrefetchFromMemory | RepeatedLine) => {
                Some(Cost::MemoryTraffic)
            }
            Self::Incident(Misprediction) => Some(Cost::BranchMisses),
            Self::Incident(PageFault) => Some(Cost::PageFaults),
            Self::Incident(KernelEntry) => Some(Cost::SystemCalls),
            Self::Incident(Allocation | AllocatedByte) => None,
        }
    }
}

/// What the translator can count. Those to which instructions add come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Quantity {
    Instructions,
    Branches,
    Loads,
    Stores,
    Syscalls,
    Cycles,
    L1Misses,
    LlcMisses,
    BranchMisses,
    Allocations,
    AllocatedBytes,
}

impl Quantity {
    pub const ALL: &[Self] = &[
        Self::Instructions,
        Self::Branches,
        Self::Loads,
        Self::Stores,
        Self::Syscalls,
        Self::Cycles,
        Self::L1Misses,
        Self::LlcMisses,
        Self::BranchMisses,
        Self::Allocations,
        Self::AllocatedBytes,
    ];
    pub const COUNT: usize = Self::ALL.len();
    /// Those that copies can add up by themselves, in whole or in part.
    pub const OF_BLOCKS: &[Self] = Self::ALL.split_at(Self::L1Misses as usize).0;

    pub fn event_name(self) -> &'static str {
        match self {
            Self::Instructions => "instructions-translated",
            Self::Branches => "branches-translated",
            Self::Loads => "loads-translated",
            Self::Stores => "stores-translated",
            Self::Syscalls => "syscalls-translated",
            Self::Cycles => "cycles-modelled",
            Self::L1Misses => "l1-misses-modelled",
            Self::LlcMisses => "llc-misses-modelled",
            Self::BranchMisses => "branch-misses-modelled",
            Self::Allocations => "allocations-translated",
            Self::AllocatedBytes => "allocated-bytes-translated",
        }
    }

    /// Its line in `pmcount list`.
    pub fn description(self) -> &'static str {
        match self {
            Self::Instructions => "Exact with no PMU, at close to full speed",
            Self::Branches => "Branches, exact with no PMU",
            Self::Loads => "Instructions that read memory, exact with no PMU",
            Self::Stores => "Instructions that write memory, exact with no PMU",
            Self::Syscalls => "System calls, exact with no PMU",
            Self::Cycles => "Cycles of a modelled CPU, with misses and the kernel",
            Self::L1Misses => "First-level data cache misses of a modelled CPU",
            Self::LlcMisses => "Last-level cache misses of a modelled CPU",
            Self::BranchMisses => "Branches that a modelled CPU mispredicts",
            Self::Allocations => "Calls that allocate or reallocate, exact with no PMU",
            Self::AllocatedBytes => "Bytes that those calls ask for, exact with no PMU",
        }
    }

    pub const fn is_in_bytes(self) -> bool {
        matches!(self, Self::AllocatedBytes)
    }

    /// What the work adds each time.
    #[inline(always)]
    pub fn weight(self, work: Work) -> u64 {
        use Incident::*;
        match (self, work) {
            (Self::Instructions, Work::Instruction(_)) => 1,
            (Self::Branches, Work::Instruction(it)) => (it.class != Class::Plain).into(),
            (Self::Loads, Work::Instruction(it)) => it.loads.into(),
            (Self::Stores, Work::Instruction(it)) => it.stores.into(),
            (Self::Syscalls, Work::Instruction(it)) => (it.class == Class::Syscall).into(),
            (Self::Cycles, Work::Instruction(it)) => it.cycles.into(),
            (Self::Cycles, Work::Incident(it)) => it.cycles(),
            (Self::L1Misses, Work::Incident(MissToL2 | MissToL3 | MissToMemory))
            | (Self::LlcMisses, Work::Incident(MissToMemory))
            | (Self::BranchMisses, Work::Incident(Misprediction))
            | (Self::Allocations, Work::Incident(Allocation))
            | (Self::AllocatedBytes, Work::Incident(AllocatedByte)) => 1,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quantities(u32);

impl Quantities {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Quantity::COUNT) - 1);
    /// Those that need nothing but the class of each instruction, and so cost next to nothing.
    pub const BY_CLASS: Self = Self::of(&[
        Quantity::Instructions,
        Quantity::Branches,
        Quantity::Syscalls,
    ]);
    pub const MODELLED: Self = Self::of(&[
        Quantity::Cycles,
        Quantity::L1Misses,
        Quantity::LlcMisses,
        Quantity::BranchMisses,
    ]);
    pub const OF_ALLOCATORS: Self = Self::of(&[Quantity::Allocations, Quantity::AllocatedBytes]);

    pub const fn only(quantity: Quantity) -> Self {
        Self(1 << quantity as u32)
    }

    const fn of(quantities: &[Quantity]) -> Self {
        match quantities {
            [] => Self::NONE,
            [first, rest @ ..] => Self(Self::only(*first).0 | Self::of(rest).0),
        }
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn has_any_of(self, other: Self) -> bool {
        self.within(other) != Self::NONE
    }

    /// Whether any of them has incidents, which copies must log for their host to find.
    pub fn need_probes(self) -> bool {
        self.has_any_of(Self::MODELLED | Self::OF_ALLOCATORS)
    }

    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn contains(self, quantity: Quantity) -> bool {
        self.includes(Self::only(quantity))
    }

    pub fn iter(self) -> impl Iterator<Item = Quantity> {
        (Quantity::ALL.iter().copied()).filter(move |quantity| self.contains(*quantity))
    }
}

impl BitOr for Quantities {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Quantity> for Quantities {
    fn from_iter<I: IntoIterator<Item = Quantity>>(quantities: I) -> Self {
        (quantities.into_iter().map(Self::only)).fold(Self::NONE, Self::bitor)
    }
}

/// A number for each quantity. The arithmetic wraps, so a negative amount is a large one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Weights(pub [u64; Quantity::COUNT]);

impl Weights {
    #[inline]
    pub fn from_fn(mut weight: impl FnMut(Quantity) -> u64) -> Self {
        Self(std::array::from_fn(|at| weight(Quantity::ALL[at])))
    }

    #[inline]
    pub fn of(work: impl Into<Work>) -> Self {
        let work = work.into();
        Self::from_fn(|quantity| quantity.weight(work))
    }
}

impl Index<Quantity> for Weights {
    type Output = u64;

    #[inline]
    fn index(&self, quantity: Quantity) -> &u64 {
        &self.0[quantity as usize]
    }
}

impl Add for Weights {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::from_fn(|quantity| self[quantity].wrapping_add(other[quantity]))
    }
}

impl AddAssign for Weights {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Weights {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::from_fn(|quantity| self[quantity].wrapping_sub(other[quantity]))
    }
}

impl Neg for Weights {
    type Output = Self;

    fn neg(self) -> Self {
        Self::default() - self
    }
}

impl Mul<u64> for Weights {
    type Output = Self;

    #[inline]
    fn mul(self, runs: u64) -> Self {
        Self::from_fn(|quantity| self[quantity].wrapping_mul(runs))
    }
}

impl Sum for Weights {
    #[inline]
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::default(), Self::add)
    }
}

/// The weights of a few blocks, or a difference of such. A cache has very many, so they are small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BlockWeights([i16; Quantity::OF_BLOCKS.len()]);

impl BlockWeights {
    #[inline]
    pub fn of(operations: impl Iterator<Item = Operation>) -> Self {
        let mut sums = Self::default();
        for operation in operations {
            for &quantity in Quantity::OF_BLOCKS {
                sums.0[quantity as usize] += quantity.weight(Work::Instruction(operation)) as i16;
            }
        }
        sums
    }

    #[inline(always)]
    fn from_fn(weight: impl FnMut(usize) -> i16) -> Self {
        Self(std::array::from_fn(weight))
    }

    #[inline]
    pub fn get(self, quantity: Quantity) -> i32 {
        self.0.get(quantity as usize).map_or(0, |it| (*it).into())
    }
}

impl From<BlockWeights> for Weights {
    #[inline]
    fn from(weights: BlockWeights) -> Self {
        Self::from_fn(|quantity| i64::from(weights.get(quantity)).cast_unsigned())
    }
}

impl Add for BlockWeights {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::from_fn(|at| self.0[at].wrapping_add(other.0[at]))
    }
}

impl Sub for BlockWeights {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::from_fn(|at| self.0[at].wrapping_sub(other.0[at]))
    }
}
