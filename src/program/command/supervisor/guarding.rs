//! Opening and closing the guard of an address space, and answering the writes that it holds up.

use std::ops::Range;
use std::rc::Rc;

use super::spaces::Space;
use super::state::{Supervisor, Thread};
use crate::program::command::cache::Change;
use crate::program::command::guard::{self, Guard};
use crate::sys::trace::Tracee;
use crate::translate::host::PAGE_BYTES;

impl Supervisor {
    /// Call it before a process first runs writable code, and before it first shares its descriptors.
    pub(super) fn open_guard(&mut self, id: Tracee, thread: &Thread) {
        let is_first_try =
            !std::mem::replace(&mut thread.space.borrow_mut().is_past_guarding, true);
        // A clock writes to the program's memory, and would wait for itself.
        if is_first_try
            && self.clock.is_none()
            && thread.dispatch.is_none()
            && guard::may_be_allowed()
        {
            let instruction = thread.cache().syscall_instruction();
            let guard = self.tracer.inject(id, instruction, Guard::open);
            thread.memory().guard = guard.ok();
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
