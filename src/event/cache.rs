//! The kernel's generic cache events, written `cache[-operation][-outcome]`.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CacheEvent {
    pub cache: CacheId,
    pub operation: CacheOperation,
    pub outcome: CacheResult,
}

/// `enum perf_hw_cache_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CacheId {
    L1Data = 0,
    L1Instruction = 1,
    LastLevel = 2,
    DataTlb = 3,
    InstructionTlb = 4,
    BranchPredictor = 5,
    Node = 6,
}

/// `enum perf_hw_cache_op_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CacheOperation {
    Load = 0,
    Store = 1,
    Prefetch = 2,
}

/// `enum perf_hw_cache_op_result_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CacheResult {
    Access = 0,
    Miss = 1,
}

type Spellings<T> = [(T, &'static [&'static str])];

/// The caches in the order of their discriminants, each with its canonical spelling first.
#[rustfmt::skip]
const CACHES: &Spellings<CacheId> = &[
    (CacheId::L1Data,          &["L1-dcache", "l1-d", "l1d", "L1-data"]),
    (CacheId::L1Instruction,   &["L1-icache", "l1-i", "l1i", "L1-instruction"]),
    (CacheId::LastLevel,       &["LLC"]),
    (CacheId::DataTlb,         &["dTLB", "d-tlb", "Data-TLB"]),
    (CacheId::InstructionTlb,  &["iTLB", "i-tlb", "Instruction-TLB"]),
    (CacheId::BranchPredictor, &["branch", "branches", "bpu", "btb", "bpc"]),
    (CacheId::Node,            &["node"]),
];

/// The operations in that order too, each with its singular and its plural first.
#[rustfmt::skip]
const OPERATIONS: &Spellings<CacheOperation> = &[
    (CacheOperation::Load,     &["load", "loads", "read"]),
    (CacheOperation::Store,    &["store", "stores", "write"]),
    (CacheOperation::Prefetch, &["prefetch", "prefetches", "speculative-read", "speculative-load"]),
];

const OUTCOMES: &Spellings<CacheResult> = &[
    (CacheResult::Access, &["refs", "Reference", "ops", "access"]),
    (CacheResult::Miss, &["misses", "miss"]),
];

impl CacheEvent {
    pub fn parse(name: &str) -> Option<Self> {
        let (cache, rest) = take_word(name, CACHES)?;
        Self::parse_suffix(cache, rest)
    }

    /// Reads a name that starts with `L2`, which perf takes for the last level whatever that is.
    pub fn parse_l2(name: &str) -> Option<Self> {
        let (cache, rest) = take_word(name, &[(CacheId::LastLevel, &["L2"])])?;
        Self::parse_suffix(cache, rest)
    }

    /// The operation and the outcome are both optional, and come in either order.
    fn parse_suffix(cache: CacheId, mut rest: &str) -> Option<Self> {
        let (mut operation, mut outcome) = (None, None);
        while let Some(words) = rest.strip_prefix('-') {
            if let (None, Some((found, after))) = (operation, take_word(words, OPERATIONS)) {
                (operation, rest) = (Some(found), after);
            } else if let (None, Some((found, after))) = (outcome, take_word(words, OUTCOMES)) {
                (outcome, rest) = (Some(found), after);
            } else {
                return None;
            }
        }
        Some(Self {
            cache,
            operation: operation.unwrap_or(CacheOperation::Load),
            outcome: outcome.unwrap_or(CacheResult::Access),
        })
    }

    /// Every combination that exists.
    pub fn all() -> impl Iterator<Item = Self> {
        let events = CACHES.iter().flat_map(|&(cache, _)| {
            OPERATIONS.iter().flat_map(move |&(operation, _)| {
                OUTCOMES.iter().map(move |&(outcome, _)| Self {
                    cache,
                    operation,
                    outcome,
                })
            })
        });
        events.filter(|event| event.exists())
    }

    /// Whether the cache has this operation: nothing is stored to an instruction cache.
    pub fn exists(self) -> bool {
        match self.cache {
            CacheId::L1Instruction => self.operation != CacheOperation::Store,
            CacheId::InstructionTlb | CacheId::BranchPredictor => {
                self.operation == CacheOperation::Load
            }
            _ => true,
        }
    }

    pub const fn config(self) -> u64 {
        self.cache as u64 | (self.operation as u64) << 8 | (self.outcome as u64) << 16
    }
}

/// Splits off the spelling that `text` starts with. What is left is empty or starts with `-`.
fn take_word<'a, T: Copy>(text: &'a str, spellings: &Spellings<T>) -> Option<(T, &'a str)> {
    spellings.iter().find_map(|&(meaning, words)| {
        words.iter().find_map(|word| {
            let (head, rest) = text.split_at_checked(word.len())?;
            let whole_word = rest.is_empty() || rest.starts_with('-');
            (whole_word && head.eq_ignore_ascii_case(word)).then_some((meaning, rest))
        })
    })
}

impl fmt::Display for CacheEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, caches) = CACHES[self.cache as usize];
        let (_, operations) = OPERATIONS[self.operation as usize];
        match self.outcome {
            CacheResult::Access => write!(f, "{}-{}", caches[0], operations[1]),
            CacheResult::Miss => write!(f, "{}-{}-misses", caches[0], operations[0]),
        }
    }
}
