//! Readying a stopped thread for translation: what is put into its process, and where.

mod remote;

use super::cache::Segment;
use super::process;
use super::tracer::Tracer;
use crate::sys::Errno;
use crate::sys::trace::{SharedMemory, Tracee};
use crate::translate::layout::{Area, Layout};
use crate::translate::placement::Placement;
use remote::RemoteCalls;

/// How many places are tried, in case the program has taken some.
const ATTEMPTS: usize = 16;

/// Where a process's segments go.
pub(super) struct Places {
    placement: Placement,
    tried: u64,
}

impl Places {
    pub fn near(program: u64) -> Self {
        Self {
            placement: Placement::near(program),
            tried: 0,
        }
    }
}

/// Maps a new segment into the thread's process. The thread's registers are left as they were.
pub(super) fn attach_segment(
    tracer: &mut Tracer,
    thread: Tracee,
    places: &mut Places,
    board: Option<&SharedMemory>,
) -> Result<Segment, Errno> {
    let memory = SharedMemory::new(Layout::BYTES as usize)?;
    let mut calls = RemoteCalls::begin(tracer, thread)?;
    let base = attach(&mut calls, thread, &memory, places).and_then(|base| {
        let code = Area::Stubs.offsets().start..Layout::BYTES;
        let protection = (libc::PROT_READ | libc::PROT_EXEC) as u64;
        calls.call(
            libc::SYS_mprotect,
            [base + code.start, code.end - code.start, protection],
        )?;
        let mut bytes = Layout::BYTES;
        if let Some(board) = board {
            attach_at(&mut calls, thread, board, base + bytes)?;
            bytes += Layout::BOARD_BYTES;
        }
        // A child gets a segment of its own.
        calls.call(libc::SYS_madvise, [base, bytes, libc::MADV_DONTFORK as u64])?;
        calls.call(libc::SYS_madvise, [base, bytes, libc::MADV_DONTDUMP as u64])?;
        Ok(base)
    });
    calls.end()?;
    Ok(Segment::new(memory, Layout::at(base?)))
}

fn attach(
    calls: &mut RemoteCalls,
    thread: Tracee,
    memory: &SharedMemory,
    places: &mut Places,
) -> Result<u64, Errno> {
    let mut attached = Err(Errno(libc::ENOMEM));
    for _ in 0..ATTEMPTS {
        let base = places.placement.nth_place(places.tried).range().start;
        places.tried += 1;
        attached = attach_at(calls, thread, memory, base);
        if attached != Err(Errno(libc::EINVAL)) {
            break;
        }
    }
    attached
}

fn attach_at(
    calls: &mut RemoteCalls,
    thread: Tracee,
    memory: &SharedMemory,
    address: u64,
) -> Result<u64, Errno> {
    let mut attach = || calls.call(libc::SYS_shmat, [memory.id() as u64, address, 0]);
    match attach() {
        // The command has changed its user.
        Err(denied @ Errno(libc::EACCES)) => {
            memory.give_to(process::effective_user(thread).ok_or(denied)?)?;
            attach()
        }
        attached => attached,
    }
}
