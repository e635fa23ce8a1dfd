//! Replacing the program's SIGTRAP handler with ours for as long as any thread is being stepped.

use std::ffi::{c_int, c_void};
use std::{mem, process, ptr};

use crate::sys::os::Errno;
use crate::sys::os::raw::{Action, Mask, swap_action};
use crate::sys::os::signal_lock::SignalLock;
use crate::sys::step_state::{is_steppers_handler, set_steppers_handler};

type TrapHandler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

#[derive(Default)]
struct Override {
    /// The process that `stepped_threads` was counted in. A forked child has none of those threads.
    process: u32,
    stepped_threads: usize,
    programs_action: Action,
}

const NO_OVERRIDE: Override = Override {
    process: 0,
    stepped_threads: 0,
    programs_action: Action::DEFAULT,
};

static OVERRIDE: SignalLock<Override> = SignalLock::new(NO_OVERRIDE, !0);

fn with_override<T>(change: impl FnOnce(&mut Override) -> T) -> T {
    OVERRIDE.with(|state| {
        let process = process::id();
        if mem::replace(&mut state.process, process) != process {
            state.stepped_threads = 0;
        }
        change(state)
    })
}

/// Installs `handler`, unless it is installed already. Returns the process id to pass to [`release`].
pub(super) fn acquire(handler: TrapHandler) -> Result<u32, Errno> {
    with_override(|state| {
        set_steppers_handler(handler as usize);
        // SAFETY: nothing is installed.
        let current = unsafe { swap_action(libc::SIGTRAP, None) }?;
        if !is_steppers_handler(current.handler) {
            // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that
            // `SA_SIGINFO` calls for. libc's own functions would leave two signals out of the mask.
            Errno::check(unsafe {
                let mut ours: libc::sigaction = mem::zeroed();
                ours.sa_sigaction = handler as usize;
                ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                (&raw mut ours.sa_mask).cast::<Mask>().write(!0);
                libc::sigaction(libc::SIGTRAP, &ours, ptr::null_mut())
            })?;
            state.programs_action = current;
        }
        state.stepped_threads += 1;
        Ok(state.process)
    })
}

pub(super) fn release(counted_in: u32) {
    with_override(|state| {
        state.stepped_threads = state
            .stepped_threads
            .saturating_sub((counted_in == state.process).into());
        // SAFETY: the second call installs what the program had, or asked for meanwhile.
        unsafe {
            if state.stepped_threads == 0
                && swap_action(libc::SIGTRAP, None)
                    .is_ok_and(|action| is_steppers_handler(action.handler))
            {
                let _ = swap_action(libc::SIGTRAP, Some(&state.programs_action));
            }
        }
    });
}

/// Stands in for `sigaction`. The new action is installed once no thread is being stepped.
pub(super) fn swap_programs(new: Option<Action>) -> Action {
    with_override(|state| {
        let new = new
            .filter(|action| !is_steppers_handler(action.handler))
            .unwrap_or(state.programs_action);
        mem::replace(&mut state.programs_action, new)
    })
}

/// Does with a SIGTRAP that is not ours what would have happened without us.
///
/// # Safety
/// The arguments must be those of a running SIGTRAP handler.
pub(super) unsafe fn forward(info: *mut libc::siginfo_t, context: *mut c_void) {
    let action = swap_programs(None);
    if action.flags & libc::SA_RESETHAND as u32 as u64 != 0 {
        swap_programs(Some(Action::DEFAULT));
    }
    match action.handler {
        libc::SIG_IGN => {}
        // SAFETY: the default action ends the process as soon as this handler returns.
        libc::SIG_DFL => unsafe {
            let _ = swap_action(libc::SIGTRAP, Some(&action));
            libc::raise(libc::SIGTRAP);
        },
        // SAFETY: the program installed it. On x86-64 the kernel passes every handler all three.
        handler => unsafe {
            mem::transmute::<usize, TrapHandler>(handler)(libc::SIGTRAP, info, context)
        },
    }
}
