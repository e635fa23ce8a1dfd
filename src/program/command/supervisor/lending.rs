//! Sparing a process with very many threads a cache for each.
//!
//! Most of those threads are asleep at any time, and a new cache costs as much as dozens of stops. So
//! a thread of such a process gives its cache up for its first few sleeps, and borrows one when it wakes.

use std::collections::VecDeque;
use std::ffi::c_long;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::{Supervisor, Thread};
use super::tenure::Lending;
use crate::program::command::process;
use crate::program::command::types::GapCause;
use crate::sys::trace::Tracee;
use crate::translate::layout::TableSize;

/// The calls in which threads mostly sleep.
pub(super) const SLEEPS: [c_long; 15] = [
    libc::SYS_futex,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_pause,
    libc::SYS_poll,
    libc::SYS_ppoll,
    libc::SYS_select,
    libc::SYS_pselect6,
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_read,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_accept,
    libc::SYS_accept4,
];

/// A thread that has waited this long for a cache gets a new one.
const PATIENCE: Duration = Duration::from_millis(5);
/// After this long, the borrowers may be asleep in a call that is not watched.
const USUAL_LOAN: Duration = Duration::from_micros(500);
const WATCHED_BORROWERS: usize = 32;

impl Thread {
    /// Call it when the thread has left its cache.
    pub(super) fn lend_cache(&mut self) {
        self.cache().release();
        (self.space.borrow_mut().free_caches).push(Arc::clone(&self.cache));
        self.tenure.give_up();
    }
}

impl Supervisor {
    /// If it returns false, the stopped thread comes up again after the borrowers that have stopped too.
    pub(super) fn borrow_cache(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
    ) -> Result<bool, GapCause> {
        let mut space = thread.space.borrow_mut();
        let Lending {
            borrowers,
            awaited_since,
        } = &space.lending;
        let lender = |id| {
            Some((
                id,
                self.threads.get(&id).filter(|it| it.tenure.will_lend())?,
            ))
        };
        let lenders = Vec::from_iter(borrowers.iter().copied().filter_map(lender));
        let is_busy =
            |(id, it): &(Tracee, &Thread)| it.cache().is_asking() || process::is_busy(*id);
        let waited = awaited_since.map_or(Duration::ZERO, |it| it.elapsed());
        let is_worth_waiting = space.free_caches.is_empty()
            && waited < PATIENCE
            && lenders.iter().any(|it| waited < USUAL_LOAN || is_busy(it));
        let lenders = Vec::from_iter(lenders.iter().map(|it| it.0));
        if is_worth_waiting {
            space.lending.awaited_since.get_or_insert_with(Instant::now);
            self.tracer.put_behind(id, &lenders, waited > USUAL_LOAN);
            return Ok(false);
        }
        let instruction = thread.cache().syscall_instruction();
        thread.cache = self.take_cache(id, Some(instruction), &mut space, TableSize::Small)?;
        let mut borrowers = VecDeque::from(lenders);
        borrowers.truncate(WATCHED_BORROWERS - 1);
        borrowers.push_front(id);
        space.lending = Lending {
            borrowers,
            awaited_since: None,
        };
        drop(space);
        thread.tenure.has_cache = true;
        self.watch_calls(thread);
        Ok(true)
    }
}
