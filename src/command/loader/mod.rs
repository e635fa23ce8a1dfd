//! Readying a stopped thread for translation: what is put into its process, and where.

mod auxiliary;
mod placement;
mod remote;

pub(super) use auxiliary::hide_the_machine;
pub(super) use placement::Placement;

use super::cache::Segment;
use super::process;
use super::tracer::Tracer;
use crate::sys::Errno;
use crate::sys::trace::{SharedMemory, Tracee};
use remote::RemoteCalls;

/// How many places are tried, in case the program has taken some.
const ATTEMPTS: usize = 16;

/// Maps a new segment into the thread's process. The thread's registers are left as they were.
pub(super) fn attach_segment(
    tracer: &mut Tracer,
    thread: Tracee,
    placement: &mut Placement,
) -> Result<Segment, Errno> {
    let memory = SharedMemory::new(Segment::BYTES as usize)?;
    let mut calls = RemoteCalls::begin(tracer, thread)?;
    let base = attach(&mut calls, thread, &memory, placement).and_then(|base| {
        let (code, protection) = (Segment::CODE, (libc::PROT_READ | libc::PROT_EXEC) as u64);
        calls.call(
            libc::SYS_mprotect,
            [base + code.start, code.end - code.start, protection],
        )?;
        // A child gets a segment of its own.
        calls.call(
            libc::SYS_madvise,
            [base, Segment::BYTES, libc::MADV_DONTFORK as u64],
        )?;
        calls.call(
            libc::SYS_madvise,
            [base, Segment::BYTES, libc::MADV_DONTDUMP as u64],
        )?;
        Ok(base)
    });
    calls.end()?;
    Ok(Segment::new(memory, base?))
}

fn attach(
    calls: &mut RemoteCalls,
    thread: Tracee,
    memory: &SharedMemory,
    placement: &mut Placement,
) -> Result<u64, Errno> {
    let mut attached = Err(Errno(libc::ENOMEM));
    for _ in 0..ATTEMPTS {
        attached = calls.call(libc::SYS_shmat, [memory.id() as u64, placement.next(), 0]);
        match attached {
            Err(Errno(libc::EINVAL)) => {}
            // The command has changed its user.
            Err(denied @ Errno(libc::EACCES)) => {
                memory.give_to(process::effective_user(thread).ok_or(denied)?)?;
            }
            _ => break,
        }
    }
    attached
}
