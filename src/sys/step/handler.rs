//! The SIGTRAP handler: counts the instruction that ran, and looks at the one that comes next.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};

use libc::{REG_EFL, REG_R10, REG_R11, REG_RAX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI};

use super::action;
use super::decode::{Decoded, decode};
use super::detour::{self, Detour};
use super::kernel::{self, TRAP_BIT, TRAP_FLAG};
use crate::sys::os::Errno;
use crate::sys::os::raw::{self, Action, MASK_BYTES, Mask};
use crate::sys::step_state::{Status, StepState, THREAD};

/// The interrupted thread's registers and signal mask, which it gets back when the handler returns.
struct TrapFrame<'a> {
    registers: &'a mut [libc::greg_t; 23],
    mask: &'a mut Mask,
}

impl TrapFrame<'_> {
    fn get(&self, register: c_int) -> u64 {
        self.registers[register as usize].cast_unsigned()
    }

    fn set(&mut self, register: c_int, value: u64) {
        self.registers[register as usize] = value.cast_signed();
    }

    fn has_trap_flag(&self) -> bool {
        self.registers[REG_EFL as usize] & TRAP_FLAG != 0
    }

    fn set_trap_flag(&mut self, on: bool) {
        let flags = &mut self.registers[REG_EFL as usize];
        *flags = *flags & !TRAP_FLAG | if on { TRAP_FLAG } else { 0 };
    }
}

/// Aligns the stack, which QEMU 7.2's user mode leaves 8 bytes off what compiled code relies on.
///
/// # Safety
/// Only the kernel may call it, as an `SA_SIGINFO` handler with every signal blocked.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn on_trap(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "and rsp, -16",
        "call {handle}",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        handle = sym handle_trap,
    )
}

/// # Safety
/// The arguments must be those of [`on_trap`].
unsafe extern "C" fn handle_trap(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let whole = context.cast::<libc::ucontext_t>();
    // SAFETY: the kernel passes valid pointers. Only the part of libc's `ucontext_t` that the kernel
    // shares is borrowed.
    let (code, mut frame) = unsafe {
        let mask = &mut *(&raw mut (*whole).uc_sigmask).cast::<Mask>();
        (
            (*info).si_code,
            TrapFrame {
                registers: &mut (*whole).uc_mcontext.gregs,
                mask,
            },
        )
    };
    let is_ours = THREAD.with(|thread| {
        let at = frame.get(REG_RIP);
        match (code, detour::containing(at)) {
            (libc::TRAP_TRACE, _) if at == thread.repeating_at.get() => {}
            (libc::TRAP_TRACE, _) => thread.count_one(),
            (libc::SI_KERNEL, Some(detour)) => {
                thread.count_one();
                frame.set(REG_RIP, thread.resume_at.get());
                if detour == Detour::Syscall {
                    frame.set(REG_RCX, thread.resume_at.get());
                    thread.readable_page.set(u64::MAX);
                }
            }
            // QEMU and gVisor report a step as a breakpoint, so the program's own would be lost.
            (libc::TRAP_BRKPT, _) if thread.is_starting.get() && frame.has_trap_flag() => {
                thread.stop(Status::Spoiled);
                let keep_stepping = stop_pretending(thread, &mut frame);
                frame.set_trap_flag(keep_stepping);
                return true;
            }
            _ => {
                // It may have swallowed one of our traps, since signals of one number do not queue.
                thread.stop(Status::Spoiled);
                let was_sent = code <= libc::SI_USER;
                thread
                    .holds_a_trap
                    .set(was_sent && thread.pretends_blocked.get());
                return thread.holds_a_trap.get();
            }
        }
        let keep_stepping = prepare_next(thread, &mut frame);
        frame.set_trap_flag(keep_stepping);
        true
    });
    if !is_ours {
        // SAFETY: these are this handler's arguments.
        unsafe { action::forward(info, context) };
    }
}

/// Arranges for the next instruction to run, and says whether it needs the trap flag.
fn prepare_next(thread: &StepState, frame: &mut TrapFrame<'_>) -> bool {
    if thread.holds_a_trap.get() {
        thread.holds_a_trap.set(false);
        // SAFETY: the signal stays pending, here and under the mask that the thread gets back.
        unsafe { libc::raise(libc::SIGTRAP) };
        return stop_pretending(thread, frame);
    }
    loop {
        // A spoiled region is still followed, so that it cannot take SIGTRAP from other threads.
        if matches!(thread.status(), Status::Idle | Status::PastLimit) {
            return false;
        }
        let Some(traps_left) = thread.traps_left.get().checked_sub(1) else {
            thread.stop(Status::PastLimit);
            return stop_pretending(thread, frame);
        };
        thread.traps_left.set(traps_left);

        let at = frame.get(REG_RIP);
        let instruction =
            decode(|offset| code_byte(thread, at.wrapping_add(offset))).unwrap_or(Decoded::Opaque);
        thread
            .repeating_at
            .set(if instruction == Decoded::Repeating {
                at
            } else {
                0
            });
        let (detour, length) = match instruction {
            Decoded::Ordinary | Decoded::Repeating => return true,
            Decoded::Opaque => (None, 0),
            Decoded::Bulk {
                operation,
                size_log2,
                length,
            } => (Some(detour::of_bulk(operation, size_log2)), length),
            Decoded::Syscall { length } => {
                if let Some(result) = emulate_syscall(thread, frame) {
                    frame.set(
                        REG_RAX,
                        result.map_or_else(|errno| i64::from(-errno.0).cast_unsigned(), |()| 0),
                    );
                    frame.set(REG_RIP, at + length);
                    frame.set(REG_RCX, at + length);
                    frame.set(REG_R11, frame.get(REG_EFL) & !TRAP_FLAG.cast_unsigned());
                    thread.count_one();
                    continue;
                }
                let detour = match syscall_number(frame) {
                    libc::SYS_clone | libc::SYS_clone3 | libc::SYS_fork | libc::SYS_vfork => {
                        detour::of_clone(at + length)
                    }
                    libc::SYS_rt_sigreturn => None,
                    _ => Some(detour::of_syscall()),
                };
                (detour, length)
            }
        };
        let Some(detour) = detour else {
            thread.stop(Status::Spoiled);
            return stop_pretending(thread, frame);
        };
        thread.resume_at.set(at + length);
        frame.set(REG_RIP, detour);
        return false;
    }
}

/// `None` after a jump to nowhere, and in code that may be executed but not read.
fn code_byte(thread: &StepState, address: u64) -> Option<u8> {
    const PAGE_BYTES: u64 = 4096;
    let page = address / PAGE_BYTES;
    if page != thread.readable_page.get() {
        raw::is_readable(page * PAGE_BYTES).then_some(())?;
        thread.readable_page.set(page);
    }
    // SAFETY: the kernel has read from this page, and this thread has unmapped nothing since.
    Some(unsafe { (address as *const u8).read_volatile() })
}

/// Ends the stepping, and gives the thread the signal mask that it believes it has. Returns `false`,
/// as the new value of the trap flag.
fn stop_pretending(thread: &StepState, frame: &mut TrapFrame<'_>) -> bool {
    if thread.pretends_blocked.get() {
        thread.pretends_blocked.set(false);
        *frame.mask |= TRAP_BIT;
    }
    false
}

fn syscall_number(frame: &TrapFrame<'_>) -> i64 {
    i64::from(frame.get(REG_RAX) as u32)
}

/// Emulates the system calls that could keep SIGTRAP from reaching the handler.
fn emulate_syscall(thread: &StepState, frame: &mut TrapFrame<'_>) -> Option<Result<(), Errno>> {
    let [first, new, old, size] =
        [REG_RDI, REG_RSI, REG_RDX, REG_R10].map(|register| frame.get(register));
    match (syscall_number(frame), first as c_int, size) {
        (libc::SYS_rt_sigprocmask, how, MASK_BYTES) => {
            let apply = |new: Option<Mask>| {
                let before = *frame.mask
                    | if thread.pretends_blocked.get() {
                        TRAP_BIT
                    } else {
                        0
                    };
                let after = match (how, new) {
                    (_, None) => before,
                    (libc::SIG_BLOCK, Some(new)) => before | new,
                    (libc::SIG_UNBLOCK, Some(new)) => before & !new,
                    (libc::SIG_SETMASK, Some(new)) => new,
                    _ => return Err(Errno(libc::EINVAL)),
                };
                thread.pretends_blocked.set(after & TRAP_BIT != 0);
                *frame.mask = after & !TRAP_BIT;
                Ok(before)
            };
            // SAFETY: these are the call's pointers, to that type.
            Some(unsafe { exchange(new, old, apply) })
        }
        (libc::SYS_rt_sigaction, libc::SIGTRAP, MASK_BYTES) => {
            let apply = |new: Option<Action>| {
                if new.is_some() {
                    thread.stop(Status::Spoiled);
                }
                Ok(action::swap_programs(new))
            };
            // SAFETY: these are the call's pointers, to that type.
            Some(unsafe { exchange(new, old, apply) })
        }
        _ => None,
    }
}

/// Reads the program's `new` and writes its `old`, either of which may be null or bad.
///
/// # Safety
/// The two must be arguments of a system call that the handler is making for the program. `T` must consist
/// of whole words, for which any bits are valid.
unsafe fn exchange<T: Copy>(
    new: u64,
    old: u64,
    apply: impl FnOnce(Option<T>) -> Result<T, Errno>,
) -> Result<(), Errno> {
    let words = size_of::<T>() as u64 / MASK_BYTES;
    let check = |address, write| match address {
        0 => Ok(None),
        // SAFETY: the handler blocks every signal, and only `old` is written.
        _ if unsafe { kernel::is_accessible(address, words, write) } => Ok(Some(address as *mut T)),
        _ => Err(Errno(libc::EFAULT)),
    };
    // SAFETY: the kernel has just read those words.
    let before = apply(check(new, false)?.map(|new| unsafe { new.read_unaligned() }))?;
    if let Some(old) = check(old, true)? {
        // SAFETY: the kernel has just written those words, and the program asked for them to be.
        unsafe { old.write_unaligned(before) };
    }
    Ok(())
}
