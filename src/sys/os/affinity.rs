//! The CPUs that the calling thread may run on.

use std::collections::BTreeSet;
use std::ffi::c_ulong;

use super::errno::Errno;

/// The most CPUs that Linux can be built for.
const MAX_CPUS: usize = 8192;
const WORD_BITS: usize = c_ulong::BITS as usize;

type Mask = [c_ulong; MAX_CPUS / WORD_BITS];

pub(crate) fn allowed_cpus() -> Result<BTreeSet<u32>, Errno> {
    let mut mask: Mask = [0; MAX_CPUS / WORD_BITS];
    // SAFETY: the mask is writable for the size given.
    Errno::check(unsafe {
        libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast())
    })?;
    let words = mask.iter().enumerate().filter(|(_, word)| **word != 0);
    let bits = words.flat_map(|(at, word)| {
        (0..WORD_BITS)
            .filter(move |bit| word >> bit & 1 == 1)
            .map(move |bit| (at * WORD_BITS + bit) as u32)
    });
    Ok(bits.collect())
}

/// Allocates nothing, so it may run between `fork` and `exec`.
pub(crate) fn allow_cpus(cpus: &BTreeSet<u32>) -> Result<(), Errno> {
    let mut mask: Mask = [0; MAX_CPUS / WORD_BITS];
    for cpu in cpus
        .iter()
        .map(|cpu| *cpu as usize)
        .filter(|cpu| *cpu < MAX_CPUS)
    {
        mask[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS);
    }
    // SAFETY: the mask is readable for the size given.
    Errno::check(unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), mask.as_ptr().cast()) })
        .map(drop)
}
