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

/// If that cannot be found out, it is safe to suppose that it has.
#[cfg(has_translator)]
pub(super) fn has_handler(thread: Tracee, signal: std::ffi::c_int) -> bool {
    use trace::{Mask, mask_of};
    let status = Fields::status(thread);
    let caught = status
        .get("SigCgt")
        .and_then(|it| Mask::from_str_radix(it, 16).ok());
    caught.unwrap_or(!0) & mask_of(&[signal]) != 0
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
