//! The auxiliary vector, in which the kernel tells a new program about the machine.

use crate::sys::Errno;
use crate::sys::trace::Tracee;
#[cfg(has_translator)]
use crate::translate::arch::pose;

const WORD: u64 = 8;

/// Has the program make a system call for each read of a clock. Every C library can do that.
pub(super) fn hide_the_vdso(thread: Tracee, stack: u64) -> Result<(), Errno> {
    edit(thread, stack, |key, address| match key {
        libc::AT_SYSINFO_EHDR => thread.poke(address, libc::AT_IGNORE),
        _ => Ok(()),
    })
}

/// Makes what a program finds on its first stack the same on every machine and in every run.
#[cfg(has_translator)]
pub(super) fn hide_the_machine(thread: Tracee, stack: u64) -> Result<(), Errno> {
    const AT_MINSIGSTKSZ: u64 = 51;
    /// Room for a signal's frame on a CPU with AMX, which has the most registers.
    const SIGNAL_FRAME_BYTES: u64 = 12 << 10;
    // The vDSO is the kernel's code, and retries when the clock ticks.
    hide_the_vdso(thread, stack)?;
    edit(thread, stack, |key, address| {
        let value = address + WORD;
        match key {
            libc::AT_HWCAP => thread.poke(value, pose::BASIC_FEATURES.into()),
            libc::AT_HWCAP2 => thread.poke(value, 0),
            // Runtimes size their signal stacks by it, which moves later mappings.
            AT_MINSIGSTKSZ => thread.poke(value, thread.peek(value)?.max(SIGNAL_FRAME_BYTES)),
            // Some runtimes seed their hash tables from these 16 bytes.
            libc::AT_RANDOM => {
                let bytes = thread.peek(value)?;
                thread.poke(bytes, u64::from_le_bytes(*b"not real"))?;
                thread.poke(bytes + WORD, u64::from_le_bytes(*b"y random"))
            }
            _ => Ok(()),
        }
    })
}

/// Tells `visit` each key, and the address of that key, which its value follows.
fn edit(
    thread: Tracee,
    stack: u64,
    visit: impl Fn(u64, u64) -> Result<(), Errno>,
) -> Result<(), Errno> {
    // The number of arguments comes first, then the arguments and the environment, each with a null.
    let mut at = stack + WORD * (thread.peek(stack)? + 2);
    while thread.peek(at)? != 0 {
        at += WORD;
    }
    for address in (at + WORD..).step_by(2 * WORD as usize) {
        match thread.peek(address)? {
            libc::AT_NULL => break,
            key => visit(key, address)?,
        }
    }
    Ok(())
}
