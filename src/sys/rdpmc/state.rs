//! What the assembly reads and writes, and the Rust that it jumps to when a read fails.

use std::cell::Cell;
use std::mem::offset_of;
use std::ops::{Add, Mul};
use std::os::fd::RawFd;

use super::epoch::Epoch;
use super::fence::Fence;
use super::request::Constant;
use super::snapshot::{MAX_VALUES, ReadAll, ReadFirst, Snapshot, Stamp};
use crate::sys::missing::Missing;
use crate::sys::perf;

/// The member of the event that is subtracted from member 0.
pub(super) const SUBTRAHEND: usize = MAX_VALUES;
const MEMBERS: usize = MAX_VALUES + 1;

/// A debugger that stops at every instruction would otherwise keep a read retrying for ever.
pub(super) const ATTEMPTS: u32 = 64;

/// Lives at the start of a page that is wiped on fork. All zeros is a valid value. The page before it
/// is not wiped, and ends with the receivers of relayed reads and a copy of `tag`.
#[repr(C)]
pub(super) struct ReadState {
    pub epoch: Cell<Epoch>,
    /// What each snapshot is tagged with.
    pub tag: Cell<*const ()>,
    /// The distance from this struct to each event's page. A forked child must not read those pages,
    /// and the kernel zeroes this struct there. With a distance of 0 the routine reads this struct as
    /// if it were the page and finds an `index` of 0, which it already treats as "no value". So the
    /// check for a fork adds no instruction to a read.
    pub page: [usize; MEMBERS],
    /// The bits of a word that each register leaves unused.
    pub spare_bits: [u64; MEMBERS],
    /// The running cost of failed attempts at a read. It is subtracted from every later value.
    pub debt: [Cell<u64>; MEMBERS],
    /// What one failed attempt adds to `debt`.
    pub penalty: [u64; MEMBERS],
    /// The same for the routine that reads member 0 alone.
    pub first_penalty: u64,
    /// What that routine last saw, if it subtracts: the sum of the locks and the subtrahend's register,
    /// and all that is to be added to member 0's register while that sum stays the same.
    pub memo: Cell<[u64; 2]>,
    /// Takes 1 from an index that was loaded above its lock. It is too long for an immediate.
    pub index_decrement: u64,
    /// Where a split read finds the epoch of a failed reading.
    pub failed: Cell<Epoch>,
    /// The two halves of the routine that reads every member, which jump to each other.
    pub all: Option<ReadAll<()>>,
    pub rest: Option<unsafe extern "C" fn()>,
    pub leader: RawFd,
}

const _: () = assert!(size_of::<ReadState>() <= 4096);

// One 16-byte move copies the epoch and the tag, and a split read takes the state for its epoch.
const _: () = assert!(
    offset_of!(ReadState, epoch) == 0
        && offset_of!(ReadState, tag) == 8
        && offset_of!(Snapshot<()>, tag) - offset_of!(Snapshot<()>, epoch) == 8
);

impl ReadState {
    #[cold]
    fn give_up(&self, gap: Missing) -> Epoch {
        let epoch = self.epoch.get();
        if epoch == Epoch::FORKED {
            return epoch;
        }
        if gap == Missing::Lost {
            // A pinned group stays off the PMU until it is enabled again. If this fails, the next
            // read finds that and tries once more.
            let _ = perf::enable(self.leader);
        }
        self.epoch.set(epoch.renewed(gap));
        epoch.failed(gap)
    }
}

pub(super) extern "C" fn give_up_first(state: &ReadState, gap: Missing) -> Stamp {
    Stamp {
        value: 0,
        epoch: state.give_up(gap),
    }
}

/// # Safety
/// `state` must point to a mapped state, with the provenance of both its page and the one before.
pub(super) unsafe extern "C" fn give_up_all(state: *const ReadState, gap: Missing) -> Snapshot<()> {
    // SAFETY: the caller's promise. The copy of the tag was written when the pages were mapped.
    let (tag, state) = unsafe { (&*lasting_tag(state).read(), &*state) };
    Snapshot::new(tag, state.give_up(gap))
}

/// The copy of [`ReadState::tag`] that a forked child still has.
pub(super) fn lasting_tag(state: *const ReadState) -> *mut *const () {
    state.cast::<*const ()>().cast_mut().wrapping_sub(1)
}

/// How far before the state a routine that relays finds its receiver: 0 begins a span, and 1 ends it.
pub(super) const fn receiver_distance(edge: usize) -> usize {
    (2 + edge) * size_of::<*const ()>()
}

/// What decides which routines read a group.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub fence: Fence,
    pub members: usize,
    pub is_subtracting: bool,
    /// The registers' width, if they all have the same.
    #[cfg_attr(linux_aarch64, expect(dead_code, reason = "it has only one width"))]
    pub common_width: Option<u16>,
}

/// The assembly for one [`Shape`].
pub(super) struct ReadRoutines {
    /// These three are for exactly one member, and their failed attempts have the same length.
    pub first: ReadFirst,
    pub split: ReadFirst,
    pub relays: Option<[unsafe extern "C" fn(); 2]>,
    pub all: ReadAll<()>,
    pub rest: unsafe extern "C" fn(),
    /// What a failed attempt at `first` executes.
    pub first_failure: AttemptCost,
    /// What a failed attempt at `all` executes, with one member and for each further one.
    pub all_failure: AttemptCost,
    pub further_member: AttemptCost,
}

/// The length of a piece of assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AttemptCost {
    pub instructions: u64,
    pub branches: u64,
}

impl AttemptCost {
    /// Counts the lines of `code` that are not labels, and those that start with `branch_initial`.
    pub const fn of(code: &str, branch_initial: u8) -> Self {
        let code = code.as_bytes();
        let mut cost = Self {
            instructions: 0,
            branches: 0,
        };
        let mut at = 0;
        while at < code.len() {
            if (at == 0 || code[at - 1] == b'\n') && code[at].is_ascii_alphabetic() {
                cost.instructions += 1;
                cost.branches += (code[at] == branch_initial) as u64;
            }
            at += 1;
        }
        cost
    }

    pub fn to(self, event: Option<Constant>) -> u64 {
        match event {
            Some(Constant::Instructions) => self.instructions,
            Some(Constant::Branches) => self.branches,
            None => 0,
        }
    }
}

impl Add for AttemptCost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            instructions: self.instructions + other.instructions,
            branches: self.branches + other.branches,
        }
    }
}

impl Mul<usize> for AttemptCost {
    type Output = Self;

    fn mul(self, times: usize) -> Self {
        Self {
            instructions: self.instructions * times as u64,
            branches: self.branches * times as u64,
        }
    }
}
