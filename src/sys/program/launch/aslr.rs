//! Address space layout randomization.

use crate::sys::os::Errno;

/// Turns ASLR off for what this thread executes. Returns whether it then reads as off.
pub(crate) fn disable_aslr() -> Result<bool, Errno> {
    const QUERY: libc::c_ulong = 0xffff_ffff;
    // SAFETY: the call takes no pointer, and the flag acts only at `exec`.
    let personality = |value| Errno::check(unsafe { libc::personality(value) });
    let before = personality(QUERY)?;
    if before & libc::ADDR_NO_RANDOMIZE == 0 {
        personality((before | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong)?;
    }
    Ok(personality(QUERY)? & libc::ADDR_NO_RANDOMIZE != 0)
}
