//! Locking what the process has mapped, beside any locks of the program's own.
//!
//! `mlockall` will not do: `munlockall` ends the program's locks too, and `MCL_FUTURE` makes
//! allocations fail at `RLIMIT_MEMLOCK`. So mappings are locked one by one, and left marked as
//! "locked on fault". That mark tells them apart from mappings that the program locks in the meantime.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::outcome::{Attempt, Effect, SteadyRefusal};
use crate::sys::procfs::{self, Fields, SmapsEntry, parse_size, parse_smaps};
use crate::sys::{self, Errno};

const SMAPS: &str = "/proc/self/smaps";
const LOCKED: &[&str] = &["lo"];
/// Older kernels have no name for this flag.
const ON_FAULT: &[&str] = &["lf", "??"];
/// A whole number of pages on every architecture.
const LARGEST_PAGE: usize = 64 * 1024;

/// Locks belong to the process, so the guards of all threads share this.
static SHARED: Mutex<SharedLocks> = Mutex::new(SharedLocks {
    guards: 0,
    ranges: Vec::new(),
    program_locks_on_fault: false,
});

struct SharedLocks {
    guards: usize,
    ranges: Vec<Range<usize>>,
    program_locks_on_fault: bool,
}

pub(super) struct MemoryLock(());

impl MemoryLock {
    pub fn take() -> Attempt<Self> {
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let text = read_smaps()?;
        let before = parse_smaps(&text);
        if shared.guards == 0 {
            shared.program_locks_on_fault = before.iter().any(is_marked);
        }
        let wanted: Vec<_> = before.iter().filter_map(unlocked_part).collect();
        refuse_if_too_large(&before)?;
        let bytes = lock(&wanted)
            .inspect_err(|_| wanted.iter().for_each(|it| _ = sys::unlock_memory(it)))?;
        shared.guards += 1;
        shared.ranges.extend(wanted);
        Ok((Self(()), Effect::Locked(bytes)))
    }
}

impl Drop for MemoryLock {
    fn drop(&mut self) {
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        shared.guards -= 1;
        if shared.guards > 0 {
            return;
        }
        let ours = std::mem::take(&mut shared.ranges);
        let Ok(text) = read_smaps() else {
            return ours.iter().for_each(|range| _ = sys::unlock_memory(range));
        };
        for mapping in parse_smaps(&text).into_iter().filter(is_marked) {
            if shared.program_locks_on_fault {
                overlaps(&ours, &mapping.range).for_each(|range| _ = sys::unlock_memory(&range));
            } else {
                // Unlock by the mark and not by address, because `realloc` may have moved the mapping.
                let _ = sys::unlock_memory(&mapping.range);
            }
        }
    }
}

/// Returns how many bytes the process then has locked.
fn lock(wanted: &[Range<usize>]) -> Result<usize, SteadyRefusal> {
    let mut refusal = SteadyRefusal::NoEffect;
    for range in wanted {
        match sys::lock_memory_on_fault(range) {
            Ok(()) => {}
            // Either the limit, or another thread has unmapped the range. Reading back tells which.
            Err(Errno(libc::ENOMEM | libc::EPERM)) => {
                refusal =
                    SteadyRefusal::LockLimit(wanted.iter().map(Range::len).sum::<usize>() / 1024);
            }
            Err(errno) => return Err(SteadyRefusal::call("mlock2")(errno)),
        }
    }
    let text = read_smaps()?;
    let after = parse_smaps(&text);
    let still_unlocked = after.iter().filter_map(unlocked_part);
    let missed = still_unlocked.flat_map(|part| overlaps(wanted, &part).collect::<Vec<_>>());
    // What was mapped anew in the meantime gets a second try.
    let missed: Vec<_> = missed.collect();
    if missed
        .iter()
        .any(|range| sys::lock_memory_on_fault(range).is_err())
        || !after.iter().any(|it| it.has(LOCKED))
    {
        return Err(refusal);
    }
    for range in wanted {
        // This fails for pages beyond the end of a file, which cannot be touched either.
        let _ = sys::lock_memory(range);
        let _ = sys::lock_memory_on_fault(range);
    }
    Ok(after
        .iter()
        .filter(|it| it.has(LOCKED))
        .map(|it| it.range.len())
        .sum())
}

fn read_smaps() -> Result<String, SteadyRefusal> {
    procfs::read(SMAPS).map_err(SteadyRefusal::unreadable(SMAPS))
}

fn is_marked(mapping: &SmapsEntry) -> bool {
    mapping.has(LOCKED) && mapping.has(ON_FAULT)
}

fn unlocked_part(mapping: &SmapsEntry) -> Option<Range<usize>> {
    // The kernel does not lock devices, its own pages, huge pages or droppable ones.
    let is_special =
        mapping.has(&["io", "pf", "de", "mm", "ht", "dp"]) || mapping.path == b"[vsyscall]";
    if is_special || mapping.has(LOCKED) || !mapping.has(&["rd", "wr", "ex"]) {
        return None;
    }
    // A stack whose lowest page is locked cannot grow past the limit.
    let spared = if mapping.has(&["gd"]) {
        LARGEST_PAGE
    } else {
        0
    };
    Some(mapping.range.start + spared..mapping.range.end).filter(|part| !part.is_empty())
}

/// With no limit in the way, making a huge reservation present would exhaust the machine.
fn refuse_if_too_large(mappings: &[SmapsEntry]) -> Result<(), SteadyRefusal> {
    let wanted = mappings.iter().filter(|it| unlocked_part(it).is_some());
    let absent: usize = wanted
        .map(|it| it.range.len().saturating_sub(it.resident_bytes))
        .sum();
    let available = Fields::read("meminfo")
        .get("MemAvailable")
        .and_then(parse_size);
    match available {
        Some(available) if absent > available / 2 => Err(SteadyRefusal::TooLarge(absent / 1024)),
        _ => Ok(()),
    }
}

fn overlaps(ranges: &[Range<usize>], with: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let common = ranges
        .iter()
        .map(|range| range.start.max(with.start)..range.end.min(with.end));
    common.filter(|range| !range.is_empty())
}
