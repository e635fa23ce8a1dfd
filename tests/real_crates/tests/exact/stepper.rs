//! A trap-flag stepper that shares no code with pmcount's. It only writes addresses down.

use std::arch::asm;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{mem, ptr, slice};

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

static TRACE: [AtomicU64; 1 << 22] = [const { AtomicU64::new(0) }; _];
static LENGTH: AtomicUsize = AtomicUsize::new(0);

extern "C" fn on_trap(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a context to a handler with `SA_SIGINFO`.
    let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let next = registers[libc::REG_RIP as usize].cast_unsigned();
    TRACE[LENGTH.fetch_add(1, Relaxed)].store(next, Relaxed);
}

/// `address` must be that of an instruction that ran.
pub fn decode(address: u64) -> Instruction {
    // SAFETY: a mapping's code is followed by its other sections.
    let bytes = unsafe { slice::from_raw_parts(address as *const u8, 15) };
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
}

/// How often each instruction ran, a few of this function's among them.
#[inline(never)]
pub fn count_by_address(region: &mut dyn FnMut()) -> Vec<(u64, u64)> {
    // SAFETY: the handler is in place before the flag is set, and only writes to statics.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_trap as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        assert_eq!(libc::sigaction(libc::SIGTRAP, &action, ptr::null_mut()), 0);
        asm!("pushfq", "or qword ptr [rsp], 0x100", "popfq");
        region();
        asm!("pushfq", "and qword ptr [rsp], ~0x100", "popfq");
    }
    let trace = TRACE[..LENGTH.swap(0, Relaxed)].iter();
    let mut trace = Vec::from_iter(trace.map(|address| address.load(Relaxed)));
    // Each round of a `rep` traps at the same address.
    trace.dedup_by(|next, last| next == last && decode(*last).is_string_instruction());
    let mut counts = BTreeMap::new();
    for (at, &address) in trace.iter().enumerate() {
        *counts.entry(address).or_default() += 1;
        // No trap follows a system call, so the instruction after it runs unseen.
        let instruction = decode(address);
        let after = instruction.next_ip();
        if instruction.mnemonic() == Mnemonic::Syscall && trace.get(at + 1) != Some(&after) {
            *counts.entry(after).or_default() += 1;
        }
    }
    counts.into_iter().collect()
}
