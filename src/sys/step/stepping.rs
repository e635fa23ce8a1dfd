//! Starting and ending the stepping of this thread, and reading its count.

use std::arch::asm;
use std::marker::PhantomData;

use super::kernel::{self, TRAP_BIT, TRAP_FLAG};
use super::{action, handler};
use crate::sys::missing::Missing;
use crate::sys::os::{Errno, raw};
use crate::sys::step_state::{SavedStretch, Status, THREAD, is_stepping};

/// While one lives, its thread is being stepped, unless a limit or a conflict has ended that.
pub(crate) struct Stepping {
    /// What to restore, and the process that began. `None` if the thread was being stepped already.
    outer: Option<(SavedStretch, u32)>,
    this_thread: PhantomData<*const ()>,
}

impl Stepping {
    /// Steps for at most `limit` traps. Inside other stepping, that one's limit applies.
    pub fn begin(limit: u64) -> Result<Self, Errno> {
        if is_stepping() {
            return Ok(Self {
                outer: None,
                this_thread: PhantomData,
            });
        }
        #[cfg(has_translator)]
        crate::sys::translate::make_way_for_stepping();
        if !kernel::has_room_for_a_signal() {
            return Err(Errno(libc::ENOMEM));
        }
        let process = action::acquire(handler::on_trap)?;
        let outer = THREAD.with(|thread| {
            let outer = thread.begin(limit);
            // A blocked SIGTRAP would kill the process, so unblock it, and only pretend to the
            // program that it is still blocked.
            let before = raw::change_mask(libc::SIG_UNBLOCK, TRAP_BIT);
            thread
                .pretends_blocked
                .set(before.is_ok_and(|mask| mask & TRAP_BIT != 0));
            if before.is_ok() {
                thread.is_starting.set(true);
                // SAFETY: the handler is installed and its signal unblocked. `drop` clears the flag.
                unsafe {
                    asm!("pushfq", "or qword ptr [rsp], {}", "popfq", "nop", const TRAP_FLAG)
                };
                thread.is_starting.set(false);
            }
            outer
        });
        Ok(Self {
            outer: Some((outer, process)),
            this_thread: PhantomData,
        })
    }
}

impl Drop for Stepping {
    fn drop(&mut self) {
        let Some((outer, process)) = self.outer.take() else {
            return;
        };
        THREAD.with(|thread| {
            // A forked child has been running freely, so its mask is already what it believes.
            let was_followed = thread.is_trapping();
            // The next trap sees this and ends the stepping, if it reaches our handler.
            thread.set_status(Status::Idle);
            // SAFETY: it only clears the trap flag.
            unsafe { asm!("pushfq", "and qword ptr [rsp], {}", "popfq", const !TRAP_FLAG) };
            if was_followed && thread.pretends_blocked.get() {
                let _ = raw::change_mask(libc::SIG_BLOCK, TRAP_BIT);
            }
            thread.end(outer);
        });
        action::release(process);
    }
}

/// The instructions stepped on this thread, and the number of the current stretch of stepping.
#[inline]
pub(crate) fn steps() -> Result<(u64, u64), Missing> {
    THREAD.with(|thread| {
        let (is_trapping, count) = (thread.is_trapping(), thread.instructions.get());
        match thread.status() {
            Status::Counting if is_trapping => Ok((count, thread.stretch.get())),
            Status::Idle => Err(Missing::NotStepping),
            Status::PastLimit => Err(Missing::StepLimit),
            Status::Counting | Status::Spoiled => Err(Missing::TrapTaken),
        }
    })
}
