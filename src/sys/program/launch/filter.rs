//! The seccomp filter that picks the calls for the listener.
//!
//! A signal can interrupt a call until the listener has received it. So the filter leaves alone `fork`
//! and `open`, which must not fail in that way. libc blocks signals around the `clone` calls that it takes.

use std::ffi::c_long;
use std::mem::offset_of;

use libc::{seccomp_data, sock_filter};

/// A system call that waits for the listener. Addresses are in the caller's memory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum NotifiedCall {
    Random {
        instruction: usize,
        buffer: usize,
        length: usize,
        flags: u32,
    },
    Clone,
    /// One of the first calls of a program.
    BeginProgram,
    /// One of the first calls of a thread or a forked process.
    BeginTask,
}

/// The audit architecture of this program, and another that runs here with its number for `getrandom`.
const ARCHITECTURES: (u32, (u32, u32)) = if cfg!(target_arch = "x86_64") {
    (0xc000_003e, (0x4000_0003, 355))
} else if cfg!(target_arch = "x86") {
    (0x4000_0003, (0xc000_003e, 318))
} else if cfg!(target_arch = "aarch64") {
    (0xc000_00b7, (0x4000_0028, 384))
} else if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
    (0xc000_0015, (0x8000_0015, 359))
} else if cfg!(target_arch = "powerpc64") {
    (0x8000_0015, (0xc000_0015, 359))
} else if cfg!(target_arch = "riscv64") {
    (0xc000_00f3, (0x4000_00f3, 278))
} else {
    (0xc000_0102, (0x4000_0102, 278))
};

/// A condition on the low half of an argument: its position, a mask, and the masked value.
type Condition = (usize, i32, i32);

const ALWAYS: Condition = (0, 0, 0);
#[cfg(target_arch = "x86_64")]
const ARCH_SET_FS: i32 = 0x1002;

const CALLS: &[(c_long, Condition)] = &[
    (libc::SYS_getrandom, ALWAYS),
    (libc::SYS_clone, (0, libc::CLONE_THREAD, libc::CLONE_THREAD)),
    (libc::SYS_clone3, ALWAYS),
    (libc::SYS_set_robust_list, ALWAYS),
    (libc::SYS_set_tid_address, ALWAYS),
    // Go makes neither of the last two calls.
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_arch_prctl, (0, -1, ARCH_SET_FS)),
];

pub(super) fn steps() -> Vec<sock_filter> {
    const USER_NOTIF: u32 = 0x7fc0_0000;
    let step = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0);
    let skip_unless = |value, steps| step(libc::BPF_JMP | libc::BPF_JEQ, value, steps);
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let (native, (other, getrandom)) = ARCHITECTURES;
    let calls = CALLS
        .iter()
        .map(|&(number, condition)| (native, number as u32, condition));
    let mut steps = Vec::new();
    for (architecture, number, (position, mask, value)) in calls.chain([(other, getrandom, ALWAYS)])
    {
        steps.extend([
            load(offset_of!(seccomp_data, arch)),
            skip_unless(architecture, 6),
            load(offset_of!(seccomp_data, nr)),
            skip_unless(number, 4),
            load(offset_of!(seccomp_data, args) + 8 * position + low_half),
            step(libc::BPF_ALU | libc::BPF_AND, mask as u32, 0),
            skip_unless(value as u32, 1),
            step(libc::BPF_RET, USER_NOTIF, 0),
        ]);
    }
    steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    steps
}

/// Takes only a call that the filter has picked.
pub(super) fn decode(data: &seccomp_data) -> NotifiedCall {
    let argument = |position: usize| data.args[position] as usize;
    let is_native = data.arch == ARCHITECTURES.0;
    match if is_native {
        data.nr.into()
    } else {
        libc::SYS_getrandom
    } {
        libc::SYS_getrandom => NotifiedCall::Random {
            instruction: data.instruction_pointer as usize,
            buffer: argument(0),
            length: argument(1),
            flags: argument(2) as u32,
        },
        libc::SYS_clone | libc::SYS_clone3 => NotifiedCall::Clone,
        libc::SYS_set_robust_list => NotifiedCall::BeginTask,
        _ => NotifiedCall::BeginProgram,
    }
}
