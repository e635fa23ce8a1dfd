//! What a worker can do for a thread that has not stopped.

use super::source::Change;
use super::thread_cache::ThreadCache;
use crate::translate::arch::Saved;
use crate::translate::cache::{CodeRequest, Exit, InstructionId};
use crate::translate::layout::Slot;
use crate::translate::syscalls::{Remap, Syscall};

impl ThreadCache {
    /// Answers a thread that has asked without stopping. If that fails, it has the thread stop.
    pub(super) fn answer(&mut self) {
        let answer = self.copies.exit(self.data()).and_then(|exit| match exit {
            Exit::To(request) => self.try_provide(request),
            Exit::Syscall(call) => self.try_allow(call),
        });
        self.data().set(Slot::Answer, answer.unwrap_or(0));
        self.data().set(Slot::Request, 0);
    }

    fn try_provide(&mut self, request: CodeRequest) -> Option<u64> {
        let is_confirmed = !self.used.needs_confirming(&self.memory.lock())
            && !self.used.is_unconfirmed(request.address);
        is_confirmed.then_some(())?;
        if request.follows_protection() {
            let (range, protection) = self.last_protection()?.protects()?;
            let is_followed = Saved::Rax.get(self.data()) == 0
                && (self.memory.lock()).follow_for(self.segment.layout(), &range, protection);
            is_followed.then(|| self.notice_change(&range, Change::Protection))?;
        }
        let (copies, mut host) = self.with_host(None);
        let answer = copies.try_provide(&mut host, request);
        drop(host);
        answer.inspect(|_| self.follow_calls())
    }

    /// The code that is to make a call which changes the mappings, unless the supervisor must see to that.
    fn try_allow(&self, call: InstructionId) -> Option<u64> {
        let remap = Saved::syscall(self.data()).remap()?;
        let memory = self.memory.lock();
        if self.must_be_left() || remap.changed().any(|it| memory.is_near_cache(it)) {
            None
        } else if !remap.adds_code && !remap.changed().any(|it| memory.has_code_in(it)) {
            Some(self.copies.syscall_copy(call))
        } else {
            (self.data()).set(Slot::MissedTarget, self.copies.syscall_source(call).end);
            remap.protects().and(self.copies.routines().protect)
        }
    }

    /// The call that the thread has made, if it is in its trap after an `mprotect`.
    fn last_protection(&self) -> Option<Remap> {
        Syscall::mprotect(Saved::syscall(self.data()).arguments).remap()
    }
}
