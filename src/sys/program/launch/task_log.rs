//! The kernel's records of what some tasks start, execute and map, and of their ends.

use std::io::PipeReader;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{iter, ptr};

use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};

use super::account::{Followed, TaskRecord};
use crate::sys::os::Errno;

/// A quarter of what the kernel lets a user lock for each CPU by default.
const RING_BYTES: usize = 128 << 10;

pub(crate) struct TaskLog {
    /// One for each CPU, since a buffer can have only one writer at a time. Their events are not
    /// inherited, which also keeps the kernel from swapping this thread's events with a child's.
    rings: Vec<Ring>,
    /// The inherited events that write to the rings.
    _sources: Vec<OwnedFd>,
}

impl TaskLog {
    pub fn open(followed: Followed<'_>, cpus: &[u32]) -> Result<Self, Errno> {
        let mut attr = perf::perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: size_of::<perf::perf_event_attr>() as u32,
            config: perf::PERF_COUNT_SW_DUMMY.into(),
            ..Default::default()
        };
        attr.set_exclude_kernel(1);
        attr.set_exclude_hv(1);
        // Each record then ends in its time, by a clock that all CPUs share.
        attr.sample_type = perf::PERF_SAMPLE_TIME.into();
        attr.set_sample_id_all(1);
        attr.set_use_clockid(1);
        attr.clockid = libc::CLOCK_MONOTONIC;
        attr.set_watermark(1);
        attr.wakeup_watermark = RING_BYTES as u32 / 4;
        let ring = |cpu: &u32| Ring::map(open(attr, 0, *cpu)?);
        let rings: Vec<Ring> = cpus.iter().map(ring).collect::<Result<_, _>>()?;

        attr.set_inherit(1);
        attr.set_task(1);
        attr.set_comm(1);
        attr.set_mmap(1);
        let threads = match followed {
            Followed::Threads(threads) => threads,
            Followed::NextCommand => {
                attr.set_disabled(1);
                attr.set_enable_on_exec(1);
                &[0]
            }
        };
        let mut _sources = Vec::new();
        for (ring, cpu) in rings.iter().zip(cpus) {
            for thread in threads {
                let source = match open(attr, *thread, *cpu) {
                    Err(Errno(libc::ESRCH)) => continue,
                    opened => opened?,
                };
                // SAFETY: the request takes a descriptor, and no pointer.
                Errno::check(unsafe {
                    ioctls::SET_OUTPUT(source.as_raw_fd(), ring.event.as_raw_fd())
                })?;
                _sources.push(source);
            }
        }
        Ok(Self { rings, _sources })
    }

    /// Collects records until `until` is closed, and returns them in the order of their times.
    pub fn collect(mut self, until: &PipeReader) -> Vec<TaskRecord> {
        let events = self.rings.iter().map(|ring| ring.event.as_raw_fd());
        let mut entries =
            Vec::from_iter(
                iter::once(until.as_raw_fd())
                    .chain(events)
                    .map(|fd| libc::pollfd {
                        fd,
                        events: libc::POLLIN,
                        revents: 0,
                    }),
            );
        let mut records = Vec::new();
        while entries[0].revents == 0 {
            // SAFETY: the entries are writable. On failure they show no event.
            unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as libc::nfds_t, -1) };
            for ring in &mut self.rings {
                parse(&ring.take(), &mut records);
            }
        }
        records.sort_by_key(|(time, _)| *time);
        records.into_iter().map(|(_, record)| record).collect()
    }
}

fn open(mut attr: perf::perf_event_attr, thread: u32, cpu: u32) -> Result<OwnedFd, Errno> {
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attr` is writable and states its own size. The descriptor is new, and has no owner.
    unsafe {
        let descriptor = Errno::check(perf_event_open(
            &mut attr,
            thread as i32,
            cpu as i32,
            -1,
            flags,
        ))?;
        Ok(OwnedFd::from_raw_fd(descriptor))
    }
}

/// A page that describes the buffer, and then the buffer.
struct Ring {
    event: OwnedFd,
    start: *mut perf::perf_event_mmap_page,
    page_bytes: usize,
}

// SAFETY: the mapping belongs to this value alone, and to no thread.
unsafe impl Send for Ring {}

impl Ring {
    fn map(event: OwnedFd) -> Result<Self, Errno> {
        // SAFETY: `sysconf` takes no pointer, and the kernel picks the mapping's address.
        let (page_bytes, start) = unsafe {
            let page_bytes = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let (length, access) = (page_bytes + RING_BYTES, libc::PROT_READ | libc::PROT_WRITE);
            let (shared, file) = (libc::MAP_SHARED, event.as_raw_fd());
            let start = libc::mmap(ptr::null_mut(), length, access, shared, file, 0);
            (page_bytes, start)
        };
        if start == libc::MAP_FAILED {
            return Err(Errno::last());
        }
        Ok(Self {
            event,
            start: start.cast(),
            page_bytes,
        })
    }

    /// The whole records that were written since the last call.
    fn take(&mut self) -> Vec<u8> {
        // SAFETY: both positions are aligned words of the mapping, and the kernel leaves the bytes
        // between them alone until the tail has moved.
        unsafe {
            let head = AtomicU64::from_ptr(&raw mut (*self.start).data_head).load(Acquire);
            let tail = AtomicU64::from_ptr(&raw mut (*self.start).data_tail);
            let buffer = self.start.cast::<u8>().add(self.page_bytes);
            let byte = |at: u64| buffer.add(at as usize % RING_BYTES).read();
            let bytes = (tail.load(Acquire)..head).map(byte).collect();
            tail.store(head, Release);
            bytes
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the range that was mapped, and nothing refers to it.
        unsafe { libc::munmap(self.start.cast(), self.page_bytes + RING_BYTES) };
    }
}

fn parse(mut bytes: &[u8], records: &mut Vec<(u64, TaskRecord)>) {
    /// A mapping's record holds a path.
    const LONGEST: usize = 2 * libc::PATH_MAX as usize;
    // The kernel tells of dropped records only with the next one that fits, which may never come.
    if bytes.len() > RING_BYTES - LONGEST {
        records.push((0, TaskRecord::Overflow));
    }
    while let Some(&[.., flags_0, flags_1, size_0, size_1]) = bytes.first_chunk::<8>()
        && let Some((record, rest)) =
            bytes.split_at_checked(u16::from_ne_bytes([size_0, size_1]).into())
        && let Some(time) = record.last_chunk()
    {
        let word = |at: usize| {
            record
                .as_chunks()
                .0
                .get(at)
                .map(|it| u32::from_ne_bytes(*it))
        };
        let flags = u32::from(u16::from_ne_bytes([flags_0, flags_1]));
        let parsed = match word(0) {
            Some(perf::PERF_RECORD_FORK) => Some(TaskRecord::Started),
            Some(perf::PERF_RECORD_COMM) if flags & perf::PERF_RECORD_MISC_COMM_EXEC != 0 => {
                word(3).map(TaskRecord::Executed)
            }
            Some(perf::PERF_RECORD_MMAP) => word(3).map(TaskRecord::MappedCode),
            Some(perf::PERF_RECORD_EXIT) => word(4).map(TaskRecord::Ended),
            Some(perf::PERF_RECORD_LOST) => Some(TaskRecord::Overflow),
            _ => None,
        };
        records.extend(parsed.map(|it| (u64::from_ne_bytes(*time), it)));
        bytes = rest;
    }
}
