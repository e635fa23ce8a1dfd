//! A pinned group whose counters are read from user space.

use std::{mem, ptr};

use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::arch;
use super::epoch::Epoch;
use super::fence::Fence;
use super::request::{MapFailure, Member};
use super::snapshot::{MAX_VALUES, ReadAll, ReadEntryPoints, RelayRoutine, Snapshot};
use super::state::{ReadRoutines, ReadState, SUBTRAHEND, Shape, lasting_tag, receiver_distance};
use crate::sys::os::Errno;
use crate::sys::os::page::Page;
use crate::sys::perf::EventFd;

const CAP_USER_RDPMC: u64 = 1 << 2;
/// Marks an Intel register that holds packed fractions, not a count.
const TOPDOWN_METRICS: u32 = 1 << 29;

/// The mapped pages of one thread's group. The raw pointers keep it on that thread.
pub(crate) struct PmuRegisters {
    pages: EventPages,
    routines: ReadRoutines,
}

/// Adjacent pages: one for the lasting tag, the state's, any subtrahend's, and then each member's.
struct EventPages(Vec<Page>);

const STATE_PAGE: usize = 1;
const FIRST_EVENT_PAGE: usize = 2;

impl PmuRegisters {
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
        let events: Vec<_> = (subtrahend.map(|event| (SUBTRAHEND, event)).into_iter())
            .chain(members.iter().map(|member| member.event).enumerate())
            .collect();
        let mut pages = EventPages::new(events.len(), epoch).map_err(MapFailure::Os)?;
        let widths = (FIRST_EVENT_PAGE..)
            .zip(events)
            .map(|(page, (member, event))| pages.map_event(page, member, event))
            .collect::<Result<Vec<_>, _>>()?;
        let routines = arch::routines(Shape {
            fence,
            members: members.len(),
            is_subtracting: subtrahend.is_some(),
            common_width: Some(widths[0]).filter(|first| widths.iter().all(|it| it == first)),
        })
        .ok_or(MapFailure::Architecture)?;

        let failure = routines.all_failure + routines.further_member * (members.len() - 1);
        let state = pages.state_mut();
        state.all = Some(routines.all);
        state.rest = Some(routines.rest);
        state.index_decrement = u64::MAX << 32;
        state.leader = leader.event.raw();
        state.first_penalty = routines.first_failure.to(leader.constant);
        for (penalty, member) in state.penalty.iter_mut().zip(members) {
            *penalty = failure.to(member.constant);
        }
        pages.set_tag(&());
        Ok(Self { pages, routines })
    }

    /// Whether the kernel names a register for every event at this moment.
    pub fn are_offered(&self) -> bool {
        !self.pages.is_forked()
            && self.pages.0[FIRST_EVENT_PAGE..].iter().all(|page| {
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
        unsafe { (self.routines.all)(self.pages.state().cast()) }
    }

    pub(super) fn relays(&self) -> Option<[RelayRoutine; 2]> {
        let (entries, state) = (self.routines.relays?, self.pages.state());
        Some([0, 1].map(|edge| RelayRoutine {
            entry: entries[edge],
            receiver: state.wrapping_byte_sub(receiver_distance(edge)).cast(),
        }))
    }

    /// Functions that read these registers. From now on every snapshot has this tag.
    pub(super) fn entries<Tag>(&self, tag: &'static Tag) -> ReadEntryPoints<Tag> {
        self.pages.set_tag(tag);
        ReadEntryPoints {
            first: self.routines.first,
            split: self.routines.split,
            // SAFETY: the routine only copies the tag, and `Snapshot` has one layout for all tags.
            all: unsafe { mem::transmute::<ReadAll<()>, ReadAll<Tag>>(self.routines.all) },
            context: self.pages.state().cast(),
        }
    }
}

impl EventPages {
    fn new(events: usize, epoch: Epoch) -> Result<Self, Errno> {
        let mut pages = Self(Page::adjacent(FIRST_EVENT_PAGE + events)?);
        pages.state_mut().epoch.set(epoch);
        pages.0[STATE_PAGE].wipe_on_fork()?;
        Ok(pages)
    }

    /// Returns the register's width.
    fn map_event(
        &mut self,
        page: usize,
        member: usize,
        event: &EventFd,
    ) -> Result<u16, MapFailure> {
        // SAFETY: nothing has used the page. After a failure it is no longer ours, so it is forgotten.
        if let Err(errno) = unsafe { self.0[page].replace_with_event(event.raw()) } {
            self.0.remove(page);
            return Err(MapFailure::Os(errno));
        }
        let header = self.0[page].as_ptr::<perf_event_mmap_page>();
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
        let distance = header.addr() - self.state().addr();
        let state = self.state_mut();
        state.page[member] = distance;
        state.spare_bits[member] = u64::from(64 - width);
        Ok(width)
    }

    fn set_tag<Tag>(&self, tag: &'static Tag) {
        let tag = ptr::from_ref(tag).cast::<()>();
        // SAFETY: both pages are mapped and writable, and only this thread uses them.
        unsafe {
            (*self.state()).tag.set(tag);
            lasting_tag(self.state()).write(tag);
        }
    }

    fn is_forked(&self) -> bool {
        // SAFETY: the page is mapped, in a child too, and holds a valid `ReadState`.
        unsafe { &*self.state() }.epoch.get() == Epoch::FORKED
    }

    #[inline]
    fn state(&self) -> *mut ReadState {
        self.0[STATE_PAGE].as_ptr()
    }

    fn state_mut(&mut self) -> &mut ReadState {
        // SAFETY: the page is ours alone, aligned and large enough, and zeros are a valid `ReadState`.
        unsafe { &mut *self.state() }
    }
}

impl Drop for EventPages {
    fn drop(&mut self) {
        if self.is_forked() {
            return;
        }
        for page in &self.0 {
            // SAFETY: this process mapped the page, and no read can follow the drop.
            unsafe { page.unmap() };
        }
    }
}
