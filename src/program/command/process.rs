//! What `/proc` tells about a traced thread.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::sys::procfs::{Fields, Stat};
use crate::sys::trace::{self, Tracee};

pub(super) fn entry(thread: Tracee, name: &str) -> PathBuf {
    format!("/proc/{thread}/{name}").into()
}

/// A path of the thread's, as this process can open it. `folder` is what a relative one starts from.
pub(super) fn resolve(thread: Tracee, folder: &str, path: &Path) -> PathBuf {
    match path.strip_prefix("/") {
        Ok(from_root) => entry(thread, "root").join(from_root),
        Err(_) if path.as_os_str().is_empty() => entry(thread, folder),
        Err(_) => entry(thread, folder).join(path),
    }
}

pub(super) fn program_name(thread: Tracee) -> String {
    let name = fs::read(entry(thread, "comm")).unwrap_or_default();
    String::from_utf8_lossy(name.trim_ascii_end()).into_owned()
}

pub(super) fn descriptor(thread: Tracee, number: i32) -> PathBuf {
    entry(thread, &format!("fd/{number}"))
}

/// What a process does with a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Disposition {
    Handles,
    Ignores,
    StopsOrDies,
}

/// If that cannot be found out, it is safe to suppose a handler.
pub(super) fn disposition(thread: Tracee, signal: i32) -> Disposition {
    const IGNORED: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
    let status = Fields::status(thread);
    let is_in = |set| signals(&status, set).map(|it| it >> (signal - 1) & 1 == 1);
    if is_in("SigCgt") != Some(false) {
        Disposition::Handles
    } else if is_in("SigIgn") == Some(true) || IGNORED.contains(&signal) {
        Disposition::Ignores
    } else {
        Disposition::StopsOrDies
    }
}

/// Whether a signal that the thread does not block is waiting for it.
pub(super) fn has_pending_signal(thread: Tracee) -> bool {
    let status = Fields::status(thread);
    let [own, shared, blocked] =
        ["SigPnd", "ShdPnd", "SigBlk"].map(|set| signals(&status, set).unwrap_or(0));
    (own | shared) & !blocked != 0
}

fn signals(status: &Fields, set: &str) -> Option<u64> {
    u64::from_str_radix(status.get(set)?, 16).ok()
}

/// Whether the ids of System V segments mean the same to the thread as to this process.
pub(super) fn shares_ipc(thread: Tracee) -> bool {
    fs::read_link(entry(thread, "ns/ipc")).ok() == fs::read_link("/proc/self/ns/ipc").ok()
}

/// Whether its address space has a limit, or its memory is locked.
pub(super) fn has_memory_limits(thread: Tracee) -> bool {
    let limits = fs::read_to_string(entry(thread, "limits")).unwrap_or_default();
    let limit = (limits.lines()).find_map(|line| line.strip_prefix("Max address space"));
    limit.is_some_and(|it| !it.trim_start().starts_with("unlimited"))
        || Fields::status(thread)
            .word("VmLck", 0)
            .is_some_and(|kib: u64| kib > 0)
}

pub(super) fn is_sandboxed(thread: Tracee) -> bool {
    Fields::status(thread).has_seccomp() == Some(true)
}

/// Whether it is still traced, and so will have another event.
pub(super) fn is_traced(thread: Tracee) -> bool {
    Fields::status(thread).tracer().is_some()
}

/// The first thread of its process.
pub(super) fn leader(thread: Tracee) -> Tracee {
    Fields::status(thread)
        .word("Tgid", 0)
        .map_or(thread, Tracee)
}

/// Whether it is at work, or waits only for a CPU, the disk or its tracer.
pub(super) fn is_busy(thread: Tracee) -> bool {
    matches!(state(thread), Some('R' | 'D' | 't'))
}

pub(super) fn has_ended(thread: Tracee) -> bool {
    matches!(state(thread), None | Some('Z' | 'X'))
}

fn state(thread: Tracee) -> Option<char> {
    let stat = fs::read(entry(thread, &format!("task/{thread}/stat"))).ok()?;
    Stat::parse(&stat)?.state()
}

pub(super) fn effective_user(thread: Tracee) -> Option<u32> {
    Fields::status(thread).word("Uid", 1)
}

/// Whether `program` runs with rights that the thread's real user does not have.
pub(super) fn is_privileged(thread: Tracee, program: &Path) -> bool {
    const SET_GID: u32 = libc::S_ISGID | libc::S_IXGRP;
    let real = |key| Fields::status(thread).word(key, 0);
    fs::metadata(program).is_ok_and(|file| {
        let sets_user = file.mode() & libc::S_ISUID != 0 && real("Uid") != Some(file.uid());
        let sets_group = file.mode() & SET_GID == SET_GID && real("Gid") != Some(file.gid());
        let adds_capabilities = trace::has_capabilities(program) && real("Uid") != Some(0);
        file.is_file() && (sets_user || sets_group || adds_capabilities)
    })
}
