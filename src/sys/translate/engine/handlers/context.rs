//! What a wrapper does around its handler.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use crate::sys::os::raw::swap_action;
use crate::sys::os::signal_info::SignalInfo;
use crate::sys::translate::engine::host::memory::CacheMemory;
use crate::sys::translate::engine::host::reading::read_data;
use crate::sys::translate::engine::pool;
use crate::sys::translate::engine::pool::translator::Shared;
use crate::translate::arch::{Registers, context_registers};
use crate::translate::cache::Recovered;
use crate::translate::host::StoppedThread;
use crate::translate::layout::Area;

/// A handler may unwind, as that of `pthread_cancel` does, or leave by `longjmp`.
type Handler = unsafe extern "C-unwind" fn(c_int, *mut SignalInfo, *mut libc::ucontext_t);

/// # Safety
/// The first three arguments must be those that the kernel gave this thread for `handler`.
pub(super) unsafe extern "C-unwind" fn on_signal(
    signal: c_int,
    info: *mut SignalInfo,
    context: *mut libc::ucontext_t,
    handler: Handler,
) {
    // SAFETY: the caller's promise. The frame is this thread's, and the handler's while it runs. The
    // kernel's context is shorter than libc's, so only its registers are borrowed. Nothing here has
    // a destructor for an unwinding to miss.
    unsafe {
        let frame = &raw mut (*context).uc_mcontext.gregs;
        let mut actual = read_registers(&mut *frame);
        let stopped_at = actual.rip;
        let Some((translator, recovered)) = recover(&mut actual) else {
            write_registers(&mut *frame, actual);
            handler(signal, info, context);
            // The thread may have stepped out of a region, for a reading.
            return pool::all().for_each(|it| _ = it.expect_unseen_changes());
        };
        let has_details = has_details(signal);
        if has_details && (*info).is_fault() && !recovered.was_in_instruction {
            return write_registers(&mut *frame, actual);
        } else if has_details {
            (*info).move_instruction(stopped_at, recovered.registers.rip);
        }
        write_registers(&mut *frame, recovered.registers);
        translator.lineage.is_in_handler.store(true, Relaxed);
        handler(signal, info, context);
        translator.lineage.is_in_handler.store(false, Relaxed);
        let changed = read_registers(&mut *frame);
        write_registers(&mut *frame, resume(translator, actual, &recovered, changed));
    }
}

/// Without `SA_SIGINFO` the kernel leaves the details of a signal unwritten.
fn has_details(signal: c_int) -> bool {
    // SAFETY: nothing is installed.
    let action = unsafe { swap_action(signal, None) };
    action.is_ok_and(|it| it.flags & libc::SA_SIGINFO as u64 != 0)
}

/// The translator that the thread has stopped in, if it has, and the program's state.
///
/// # Safety
/// The registers must be those of this thread, which must go on from what they are afterwards.
// Its frame is gone before the handler runs, which may be on a small stack.
#[inline(never)]
unsafe fn recover(actual: &mut Registers) -> Option<(&'static Shared, Recovered)> {
    let holds = |it: &Shared, area| it.memory.mapped(area).contains(&actual.rip);
    let translator = pool::all().find(|it| holds(it, Area::Copies) || holds(it, Area::Stubs))?;
    // A thread that is starting another may be in a cache that is not its own.
    if translator.routines.shared.contains(&actual.rip) {
        return None;
    }
    let mut thread = ThisThread(&translator.memory);
    let recovered = translator.with_ledger(|it, data| it.cache.recover(data, &mut thread, actual));
    Some((translator, recovered.ok()??))
}

/// The registers with which the thread goes on, once the handler has left it with `changed`.
#[inline(never)]
fn resume(
    translator: &Shared,
    actual: Registers,
    shown: &Recovered,
    mut changed: Registers,
) -> Registers {
    let eflags = changed.eflags;
    let mut before = Registers {
        eflags,
        ..shown.registers
    };
    // A handler runs natively, and may have changed the code that the thread is in.
    let must_look = translator.expect_unseen_changes();
    if !must_look && context_registers(&mut before) == context_registers(&mut changed) {
        return Registers { eflags, ..actual };
    }
    // If this fails the thread goes on natively, and its region finds that it has escaped.
    let _ = translator.with_ledger(|ledger, data| {
        if ledger.cache.leave(data, shown.position) {
            let traces_calls = ledger.cache.counting().traces_calls;
            ledger
                .cache
                .routines()
                .reenter(data, &mut changed, traces_calls);
        }
    });
    changed
}

fn read_registers(frame: &mut [libc::greg_t]) -> Registers {
    // SAFETY: the structure holds only integers.
    let mut registers = unsafe { mem::zeroed() };
    for (register, value) in context_registers(&mut registers).into_iter().zip(frame) {
        *register = value.cast_unsigned();
    }
    registers
}

fn write_registers(frame: &mut [libc::greg_t], mut registers: Registers) {
    for (register, value) in context_registers(&mut registers).into_iter().zip(frame) {
        *value = register.cast_signed();
    }
}

/// A thread that a signal has interrupted in this cache. Only [`recover`] makes one.
struct ThisThread(&'static CacheMemory);

impl StoppedThread for ThisThread {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let end = address.saturating_add(into.len() as u64);
        let mapped = Area::ALL.map(|area| self.0.mapped(area));
        if !mapped.iter().any(|it| it.start <= address && end <= it.end) {
            return read_data(address, into);
        }
        let source = ptr::with_exposed_provenance(address as usize);
        // SAFETY: the cache's memory is readable, and only its own thread, which is here, writes to it.
        unsafe { ptr::copy_nonoverlapping(source, into.as_mut_ptr(), into.len()) };
        true
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        let place = ptr::with_exposed_provenance_mut(address as usize);
        // SAFETY: the thread was about to make this store itself. It goes to the cache's data, or to
        // the word of the stack that a call has just written.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), place, bytes.len()) };
        true
    }
}
