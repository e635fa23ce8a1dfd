//! The system calls that can make a copy stale, by changing what is mapped at its source.

use std::ffi::c_long;
use std::ops::Range;

pub(crate) const MAPPING_SYSCALLS: [c_long; 7] = [
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_pkey_mprotect,
    libc::SYS_shmat,
    libc::SYS_shmdt,
];

/// The addresses whose contents or protection a call with these arguments may change.
pub(crate) fn changed_by(number: c_long, arguments: [u64; 5]) -> [Option<Range<u64>>; 2] {
    let [first, second, third, fourth, fifth] = arguments;
    let range = |start: u64, length| Some(start..start.saturating_add(length));
    let named = range(first, second);
    match number {
        libc::SYS_mmap => [named.filter(|_| has_flag(fourth, libc::MAP_FIXED)), None],
        libc::SYS_munmap | libc::SYS_mprotect | libc::SYS_pkey_mprotect => [named, None],
        libc::SYS_mremap => [
            named,
            range(fifth, third).filter(|_| has_flag(fourth, libc::MREMAP_FIXED)),
        ],
        // These two are not told the segment's length.
        libc::SYS_shmat => [
            range(second, u64::MAX).filter(|_| has_flag(third, libc::SHM_REMAP)),
            None,
        ],
        libc::SYS_shmdt => [range(first, u64::MAX), None],
        _ => [None, None],
    }
}

/// Whether the call asks for pages that can be run.
pub(crate) fn may_add_code(number: c_long, [_, _, third, ..]: [u64; 5]) -> bool {
    const SHM_EXEC: i32 = 0o100_000;
    match number {
        libc::SYS_mmap | libc::SYS_mprotect | libc::SYS_pkey_mprotect => {
            has_flag(third, libc::PROT_EXEC)
        }
        libc::SYS_shmat => has_flag(third, SHM_EXEC),
        _ => false,
    }
}

fn has_flag(flags: u64, flag: i32) -> bool {
    flags & flag as u64 != 0
}
