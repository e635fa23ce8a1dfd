//! Mapping the memory of a new cache into a thread's process.
//!
//! It is a System V segment where that can be, as a descriptor could disturb the program's other
//! threads. But a segment is attached whole at first, and not for running. So a file takes its place in
//! another IPC namespace, under a limit on memory, and where memory may not become executable.

use std::fs::File;

use super::cache::Segment;
use super::injection::Injection;
use super::process;
use crate::sys::trace::{SegmentId, SharedMemory, SystemVSegment};
use crate::sys::{Errno, file_size_limit};
use crate::translate::arch::ThreadState;
use crate::translate::host::PAGE_BYTES;
use crate::translate::layout::{Area, Layout};
use crate::translate::placement::CachePlaces;

/// How many places are tried, in case the program has taken some.
const ATTEMPTS: usize = 16;
const READ_EXECUTE: u64 = (libc::PROT_READ | libc::PROT_EXEC) as u64;

/// Where a process's caches go.
pub(super) struct Places {
    placement: CachePlaces,
    tried: u64,
}

impl Places {
    pub fn near(program: u64) -> Self {
        Self {
            placement: CachePlaces::near(program),
            tried: 0,
        }
    }

    /// The first place at which `map` does not fail with `taken`.
    fn find(
        &mut self,
        taken: i32,
        mut map: impl FnMut(Layout) -> Result<(), Errno>,
    ) -> Result<Layout, Errno> {
        for _ in 0..ATTEMPTS {
            let layout = self.placement.nth_place(self.tried);
            self.tried += 1;
            match map(layout) {
                Err(errno) if errno == Errno(taken) => {}
                mapped => return mapped.map(|()| layout),
            }
        }
        Err(Errno(libc::ENOMEM))
    }
}

/// `board` must be in the thread's IPC namespace.
pub(super) fn map_segment(
    calls: &mut Injection,
    places: &mut Places,
    board: Option<&SystemVSegment>,
) -> Result<Segment, Errno> {
    let attached = may_attach(calls).then(|| map_system_v(calls, places).ok());
    let segment = attached
        .flatten()
        .map_or_else(|| map_file(calls, places), Ok)?;
    if let Some(board) = board {
        let start = segment.layout().board().start;
        attach(calls, board.id, start)?;
        keep_private(calls, start, Layout::BOARD_BYTES)?;
    }
    Ok(segment)
}

/// Maps the memory of an earlier process's cache where that process had it.
pub(super) fn map_again(
    calls: &mut Injection,
    places: &mut Places,
    segment: &Segment,
) -> Result<(), Errno> {
    let id = (segment.id.filter(|_| may_attach(calls))).ok_or(Errno(libc::EPERM))?;
    attach(calls, id, segment.layout().range().start)?;
    places.tried += 1;
    trim(calls, segment)
}

fn may_attach(calls: &Injection) -> bool {
    process::shares_ipc(calls.thread) && !process::has_memory_limits(calls.thread)
}

/// Enough of an area for a short program.
fn first_bytes(area: Area) -> u64 {
    area.fixed_bytes() + (256 << 10)
}

fn map_system_v(calls: &mut Injection, places: &mut Places) -> Result<Segment, Errno> {
    let shared = SystemVSegment::new(Layout::BYTES)?;
    let [data, stubs, copies] = Area::ALL.map(|it| shared.memory.page_at(it.offsets().start));
    let mut parts = [data?, stubs?, copies?];
    for (part, area) in parts.iter_mut().zip(Area::ALL) {
        part.resize(first_bytes(area))?;
    }
    let layout = places.find(libc::EINVAL, |it| {
        attach(calls, shared.id, it.range().start)
    })?;
    let segment = Segment::new(parts, layout, Some(shared.id));
    trim(calls, &segment).map(|()| segment)
}

/// Leaves only what is in use of a segment that has been attached whole, and lets its code run.
fn trim(calls: &mut Injection, segment: &Segment) -> Result<(), Errno> {
    let layout = segment.layout();
    let (whole, code) = (layout.range(), layout.area(Area::Stubs).start);
    if let Err(errno) = calls.call(libc::SYS_mprotect, [code, whole.end - code, READ_EXECUTE]) {
        return calls.call(libc::SYS_shmdt, [whole.start]).and(Err(errno));
    }
    keep_private(calls, whole.start, Layout::BYTES)?;
    for (area, mapped) in Area::ALL.into_iter().zip(segment.mapped()) {
        if let rest @ 1.. = layout.area(area).end - mapped.end {
            calls.call(libc::SYS_munmap, [mapped.end, rest])?;
        }
    }
    Ok(())
}

fn attach(calls: &mut Injection, segment: SegmentId, address: u64) -> Result<(), Errno> {
    let thread = calls.thread;
    let mut attach = || calls.call(libc::SYS_shmat, [segment.0 as u64, address]);
    match attach() {
        // The command has changed its user.
        Err(denied @ Errno(libc::EACCES)) => {
            segment.give_to(process::effective_user(thread).ok_or(denied)?)?;
            attach().map(drop)
        }
        attached => attached.map(drop),
    }
}

fn map_file(calls: &mut Injection, places: &mut Places) -> Result<Segment, Errno> {
    // Passing the limit would kill this process.
    if file_size_limit().is_some_and(|limit| limit < Layout::BYTES) {
        return Err(Errno(libc::EFBIG));
    }
    let name = calls.registers.below_stack(8);
    calls.thread.poke(name, u64::from_le_bytes(*b"pmcount\0"))?;
    let descriptor = calls.call(libc::SYS_memfd_create, [name, libc::MFD_CLOEXEC.into()])?;
    let segment = map_descriptor(calls, places, descriptor);
    calls.call(libc::SYS_close, [descriptor]).and(segment)
}

fn map_descriptor(
    calls: &mut Injection,
    places: &mut Places,
    descriptor: u64,
) -> Result<Segment, Errno> {
    const FLAGS: u64 = (libc::MAP_SHARED | libc::MAP_FIXED_NOREPLACE) as u64;
    let path = process::descriptor(calls.thread, descriptor as i32);
    let file = File::options().read(true).write(true).open(path)?;
    file.set_len(Layout::BYTES)?;
    let layout = places.find(libc::EEXIST, |layout| {
        Area::ALL.into_iter().try_for_each(|area| {
            let access = match area {
                Area::Data => (libc::PROT_READ | libc::PROT_WRITE) as u64,
                Area::Stubs | Area::Copies => READ_EXECUTE,
            };
            let (start, offset) = (layout.area(area).start, area.offsets().start);
            calls.call(
                libc::SYS_mmap,
                [start, PAGE_BYTES, access, FLAGS, descriptor, offset],
            )?;
            // After `mlockall`, it would count as the program's locked memory.
            calls.call(libc::SYS_munlock, [start, PAGE_BYTES])?;
            keep_private(calls, start, PAGE_BYTES)
        })
    })?;
    let [data, stubs, copies] =
        Area::ALL.map(|it| SharedMemory::page_of(&file, it.offsets().start));
    let mut segment = Segment::new([data?, stubs?, copies?], layout, None);
    for area in Area::ALL {
        segment.grow(calls, area, area.fixed_bytes())?;
    }
    Ok(segment)
}

/// Leaves pages out of children, which get a cache of their own, and out of core dumps.
fn keep_private(calls: &mut Injection, start: u64, bytes: u64) -> Result<(), Errno> {
    for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP] {
        calls.call(libc::SYS_madvise, [start, bytes, advice as u64])?;
    }
    Ok(())
}
