//! Opening and closing the guard of an address space, and answering the writes that it holds up.

use std::ffi::{c_int, c_long};
use std::ops::Range;
use std::rc::Rc;

use super::spaces::Space;
use super::state::{Supervisor, Thread};
use crate::program::command::cache::Change;
use crate::program::command::guard::{self, Guard};
use crate::program::command::memory::Memory;
use crate::sys::trace::{SYS_FUTEX_WAIT, Tracee};
use crate::translate::host::PAGE_BYTES;
use crate::translate::syscalls::Syscall;

/// After these, a page can change with no fault, or the program may want to guard it itself.
pub(super) const BYPASSES: [c_long; 4] = [
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_register,
    libc::SYS_process_madvise,
    libc::SYS_userfaultfd,
];
/// These fail where they would have to wait for a guard.
pub(super) const FUTEXES: [c_long; 5] = [
    libc::SYS_futex,
    libc::SYS_futex_waitv,
    SYS_FUTEX_WAIT - 1,
    SYS_FUTEX_WAIT,
    SYS_FUTEX_WAIT + 1,
];

/// Whether that operation of `futex` does more than read its word.
pub(super) fn needs_writable_word(operation: c_int) -> bool {
    let reading = [
        libc::FUTEX_WAIT,
        libc::FUTEX_WAKE,
        libc::FUTEX_WAIT_BITSET,
        libc::FUTEX_WAKE_BITSET,
    ];
    !reading.contains(&(operation & 0xff ^ libc::FUTEX_PRIVATE_FLAG))
}

pub(super) fn could_meet_guard(call: &Syscall, memory: &mut Memory) -> bool {
    let [word, _, _, _, second_word, _] = call.arguments;
    match call.number {
        libc::SYS_futex => [word, second_word]
            .iter()
            .any(|it| memory.guard_of(*it).is_some()),
        number => {
            BYPASSES.contains(&number) || (FUTEXES.contains(&number) && memory.guard.is_some())
        }
    }
}

impl Supervisor {
    /// Call it before a process first runs writable code, and before it first shares its descriptors.
    pub(super) fn open_guard(&mut self, id: Tracee, thread: &Thread) {
        let is_first_try =
            !std::mem::replace(&mut thread.space.borrow_mut().is_past_guarding, true);
        // For a clock and for fixed bytes, the supervisor writes to any memory, and would wait for itself.
        if is_first_try
            && self.clock.is_none()
            && !self.fixes_random_files
            && thread.dispatch.is_none()
            && guard::may_be_allowed()
        {
            let instruction = thread.cache().syscall_instruction();
            let guard = self.tracer.inject(id, instruction, Guard::open);
            thread.memory().guard = guard.ok();
            self.watch_calls(thread);
        }
    }

    pub(super) fn answer_writers(&self) {
        if guard::has_writers() {
            let spaces = self.threads.values().map(|it| &it.space);
            let mut spaces = Vec::from_iter(spaces.chain(self.expected.values().flatten()));
            spaces.dedup_by(|one, other| Rc::ptr_eq(one, other));
            spaces.iter().for_each(|it| it.borrow().answer_writers());
        }
    }
}

impl Space {
    fn answer_writers(&self) {
        let next = || self.memory.lock().guard.as_mut()?.next_written();
        while let Some(page) = next() {
            self.discard_copies(None, &[whole(page)], Change::Unguarding);
            (self.memory.lock().guard.iter_mut()).for_each(|it| it.let_write(page));
        }
    }

    /// Call it before a call that could find a page guarded.
    pub fn close_guard(&mut self, stopped: Tracee) {
        self.is_past_guarding = true;
        let guard = self.memory.lock().guard.take();
        let pages = Vec::from_iter(guard.iter().flat_map(Guard::pages).map(whole));
        self.discard_copies(Some(stopped), &pages, Change::Unguarding);
    }
}

fn whole(page: u64) -> Range<u64> {
    page..page + PAGE_BYTES
}
