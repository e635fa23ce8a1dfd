//! A pinned group whose counters are read from user space.

use std::ptr;

use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::arch;
use super::epoch::Epoch;
use super::fence::Fence;
use super::request::{MapFailure, Member};
use super::snapshot::{Entries, MAX_VALUES, Snapshot};
use super::state::{ATTEMPTS, Routines, SUBTRAHEND, State};
use crate::sys::os::page::Page;
use crate::sys::perf::EventFd;

const CAP_USER_RDPMC: u64 = 1 << 2;
/// Marks an Intel register that holds packed fractions, not a count.
const TOPDOWN_METRICS: u32 = 1 << 29;

macro_rules! rest_for {
    ($($members:literal)*) => { [$(arch::rest::<$members>),*] };
}
const REST: [unsafe extern "C" fn(); MAX_VALUES] =
    rest_for!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);

/// The mapped pages of one thread's group. The raw pointers keep it on that thread.
pub(crate) struct Registers {
    state: Page,
    pages: Vec<Page>,
    routines: Routines,
}

impl Registers {
    /// Maps the events of a group that is led by member 0 and has never been enabled or read: the
    /// kernel publishes a wrong offset for one that has. `subtrahend` is taken off member 0.
    ///
    /// The leader's descriptor must stay open while this is read, or lost counters never recover.
    pub fn map(
        members: &[Member<'_>],
        subtrahend: Option<&EventFd>,
        fence: Fence,
        epoch: Epoch,
    ) -> Result<Self, MapFailure> {
        let (Some(leader), ..=MAX_VALUES) = (members.first(), members.len()) else {
            return Err(MapFailure::NotOffered);
        };
        let routines =
            arch::routines(fence, subtrahend.is_some()).ok_or(MapFailure::Architecture)?;
        let failure = routines.all_failure + routines.further_member * (members.len() - 1);
        let state = Page::wiped_on_fork().map_err(MapFailure::Os)?;
        let mut registers = Self {
            state,
            pages: Vec::new(),
            routines,
        };

        let first_penalty = registers.routines.first_failure.to(leader.constant);
        let all = registers.routines.all;
        let state = registers.state_mut();
        state.epoch.set(epoch);
        state.all = Some(all);
        state.rest = Some(REST[members.len() - 1]);
        state.attempts_left.set(ATTEMPTS);
        state.len = members.len();
        state.leader = leader.event.raw();
        state.first_penalty = first_penalty;
        for (at, member) in members.iter().enumerate() {
            let sign = registers.map_member(at, member.event)?;
            let state = registers.state_mut();
            state.debt[at].set(sign);
            state.penalty[at] = failure.to(member.constant);
        }
        if let Some(event) = subtrahend {
            // With the sign inverted the routine gets `-(value + sign) - 1`, ready to be added.
            let sign = registers.map_member(SUBTRAHEND, event)?;
            let state = registers.state_mut();
            state.sign[SUBTRAHEND] = !sign;
            state.debt[0].set(state.debt[0].get().wrapping_add(!sign));
        }
        Ok(registers)
    }

    /// Returns the register's sign bit.
    fn map_member(&mut self, at: usize, event: &EventFd) -> Result<u64, MapFailure> {
        let page = Page::of_event(event.raw()).map_err(MapFailure::Os)?;
        let header = page.as_ptr::<perf_event_mmap_page>();
        self.pages.push(page);
        // SAFETY: the page is mapped and starts with this header, which the kernel may be writing.
        let (capabilities, width) = unsafe {
            (
                ptr::read_volatile(&raw const (*header).__bindgen_anon_1.capabilities),
                ptr::read_volatile(&raw const (*header).pmc_width),
            )
        };
        if capabilities & CAP_USER_RDPMC == 0 || !arch::WIDTHS.contains(&width) {
            return Err(MapFailure::NotOffered);
        }
        let distance = header
            .expose_provenance()
            .wrapping_sub(self.state.as_ptr::<State>().addr());
        let state = self.state_mut();
        state.page[at] = distance;
        state.mask[at] = u64::MAX >> (64 - width);
        state.sign[at] = 1 << (width - 1);
        Ok(state.sign[at])
    }

    /// Whether the kernel names a register for every event at this moment.
    pub fn are_offered(&self) -> bool {
        !self.is_forked()
            && self.pages.iter().all(|page| {
                let header = page.as_ptr::<perf_event_mmap_page>();
                // SAFETY: this process mapped the page, which starts with this header.
                let index = unsafe { ptr::read_volatile(&raw const (*header).index) };
                index
                    .checked_sub(1)
                    .is_some_and(|register| register & TOPDOWN_METRICS == 0)
            })
    }

    #[inline]
    pub fn read(&self) -> Snapshot<()> {
        // SAFETY: the state describes pages that `self` keeps mapped, on the thread they count.
        unsafe { (self.routines.all)(self.state.as_ptr(), &()) }
    }

    pub(super) fn entries(&self) -> Entries<()> {
        Entries {
            first: self.routines.first,
            all: self.routines.all,
            context: self.state.as_ptr(),
        }
    }

    fn is_forked(&self) -> bool {
        // SAFETY: the page is mapped, in a child too, and holds a valid `State`.
        unsafe { &*self.state.as_ptr::<State>() }.epoch.get() == Epoch::FORKED
    }

    fn state_mut(&mut self) -> &mut State {
        // SAFETY: the page is ours alone, aligned and large enough, and zeros are a valid `State`.
        unsafe { &mut *self.state.as_ptr() }
    }
}

impl Drop for Registers {
    fn drop(&mut self) {
        if self.is_forked() {
            return;
        }
        for page in self.pages.iter().chain([&self.state]) {
            // SAFETY: this process mapped the page, and no read can follow the drop.
            unsafe { page.unmap() };
        }
    }
}
