//! Putting handlers behind their wrappers, and taking them out again.
//!
//! Each handler has a wrapper of its own for good. So a program that is told of a wrapper by `sigaction`
//! can call it or install it again, and gets the handler that it had.

use std::arch::naked_asm;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::context::on_signal;
use crate::sys::os::raw::{Action, Mask, mask_of, swap_action, syscall};
use crate::sys::step_state;
use crate::sys::translate::engine::switch::ASYNCHRONOUS_SIGNALS;

/// Far more than any program has. Later handlers see the copies.
const MAX_HANDLERS: usize = 256;
const WRAPPER_BYTES: usize = 16;

static HANDLERS: [AtomicUsize; MAX_HANDLERS] = [const { AtomicUsize::new(0) }; MAX_HANDLERS];

/// The signals that have ever had a wrapper.
static WRAPPED: AtomicU64 = AtomicU64::new(0);

/// The wrappers, one after another. Each loads its handler into `rcx`.
///
/// # Safety
/// A wrapper must be called as its handler would be.
#[unsafe(naked)]
unsafe extern "C" fn wrappers() {
    const ALIGNMENT_FLAG: i32 = 1 << 18;
    naked_asm!(
        ".cfi_startproc",
        ".set .Lhandler, 0",
        ".rept {count}",
        "mov rcx, [rip + {handlers} + 8 * .Lhandler]",
        // The long form of `jmp 2f`, and padding.
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".fill 4, 1, 0xcc",
        ".set .Lhandler, .Lhandler + 1",
        ".endr",
        // The kernel puts the context just after the return address. Any other caller is a handler that
        // passes its signal on, and it may have no context to pass.
        "2: lea r11, [rsp + 8]",
        "cmp rdx, r11",
        "je 3f",
        "jmp rcx",
        "3: pushfq",
        ".cfi_adjust_cfa_offset 8",
        "and qword ptr [rsp], {other_flags}",
        "popfq",
        ".cfi_adjust_cfa_offset -8",
        "jmp {on_signal}",
        ".cfi_endproc",
        count = const MAX_HANDLERS,
        handlers = sym HANDLERS,
        other_flags = const !ALIGNMENT_FLAG,
        on_signal = sym on_signal,
    )
}

/// The handler that `address` is the wrapper of.
fn wrapped_by(address: usize) -> Option<usize> {
    let offset = address.checked_sub(wrappers as *const () as usize)?;
    Some(HANDLERS.get(offset / WRAPPER_BYTES)?.load(Acquire))
}

/// `None` if the handler needs no wrapper, or if none is left.
fn wrapper_for(handler: usize) -> Option<usize> {
    let is_the_programs = ![libc::SIG_DFL, libc::SIG_IGN].contains(&handler)
        && wrapped_by(handler).is_none()
        && !step_state::is_steppers_handler(handler);
    let takes = |slot: &AtomicUsize| {
        let before = slot.compare_exchange(0, handler, AcqRel, Acquire);
        before.is_ok() || before == Err(handler)
    };
    let position = is_the_programs.then(|| HANDLERS.iter().position(takes))??;
    Some(wrappers as *const () as usize + WRAPPER_BYTES * position)
}

pub(crate) fn wrap_all() {
    wrap(Mask::MAX);
}

pub(crate) fn wrap_faults() {
    wrap(!ASYNCHRONOUS_SIGNALS);
}

/// Wraps the handlers of these signals, and of those that have had a wrapper before.
fn wrap(signals: Mask) {
    each_of(signals | WRAPPED.load(Acquire)).for_each(wrap_one);
}

pub(super) fn unwrap_all() {
    for signal in each_of(WRAPPED.load(Acquire)) {
        replace_handler(signal, wrapped_by);
    }
}

fn each_of(signals: Mask) -> impl Iterator<Item = c_int> {
    (1..=Mask::BITS as c_int).filter(move |signal| signals & mask_of(&[*signal]) != 0)
}

fn wrap_one(signal: c_int) {
    replace_handler(signal, |handler| {
        wrapper_for(handler).inspect(|_| {
            WRAPPED.fetch_or(mask_of(&[signal]), AcqRel);
        })
    });
}

/// `equivalent` must give a handler's wrapper, or the reverse, or nothing.
fn replace_handler(signal: c_int, equivalent: impl Fn(usize) -> Option<usize>) -> Option<()> {
    let changed = |action: Action| {
        let handler = equivalent(action.handler).unwrap_or(action.handler);
        Action { handler, ..action }
    };
    // SAFETY: nothing is installed.
    let mut installed = unsafe { swap_action(signal, None) }.ok()?;
    let mut wanted = changed(installed);
    while wanted != installed {
        // SAFETY: it is an action of the program's, and a wrapper does what its handler does.
        let replaced = unsafe { swap_action(signal, Some(&wanted)) }.ok()?;
        if replaced == installed {
            break;
        }
        // Another thread has installed an action meanwhile, and that must be the one to stay.
        (installed, wanted) = (wanted, changed(replaced));
    }
    Some(())
}

/// Makes the program's `rt_sigaction`, and hides the wrappers from it. Returns the call's result.
///
/// # Safety
/// The program must be about to make that call with these arguments.
pub(crate) unsafe fn change_action(arguments: [u64; 6]) -> u64 {
    let [signal, _, replaced, ..] = arguments;
    // SAFETY: the caller's promise.
    if let Err(errno) = unsafe { syscall(libc::SYS_rt_sigaction, arguments) } {
        return i64::from(-errno.0).cast_unsigned();
    }
    if replaced != 0 {
        // An action starts with its handler.
        let handler = ptr::with_exposed_provenance_mut::<usize>(replaced as usize);
        // SAFETY: the kernel has just written there, for a thread that is waiting here.
        unsafe { wrapped_by(handler.read_unaligned()).map(|it| handler.write_unaligned(it)) };
    }
    wrap_one(signal as c_int);
    0
}
