//! Mounting tracefs and other file systems, where only this process and its children see it.

use std::ffi::CString;
use std::{fs, ptr};

/// Gives this process, which must have one thread, a table of mounts of its own with no tracefs.
pub fn hide() -> bool {
    let private = libc::MS_REC | libc::MS_PRIVATE;
    // SAFETY: the path is a C string, and the other pointers may be null.
    let is_apart = unsafe {
        libc::unshare(libc::CLONE_NEWNS) == 0
            && libc::mount(
                ptr::null(),
                c"/".as_ptr(),
                ptr::null(),
                private,
                ptr::null(),
            ) == 0
    };
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    let lines = mounts.lines().map(|line| Vec::from_iter(line.split(' ')));
    let mut mounted = lines.filter(|fields| fields[2] == "tracefs");
    is_apart
        && mounted.all(|fields| {
            let path = CString::new(fields[1]).unwrap();
            // SAFETY: the path is a C string.
            unsafe { libc::umount2(path.as_ptr(), libc::MNT_DETACH) == 0 }
        })
}

/// As [`hide`], and then mounts tracefs in its usual place. Returns whether it has system calls.
pub fn mount() -> bool {
    let (kind, path) = (c"tracefs".as_ptr(), c"/sys/kernel/tracing".as_ptr());
    // SAFETY: the names are C strings. There are no options, as those would hold for every mount.
    let mount = || unsafe { libc::mount(kind, path, kind, 0, ptr::null()) == 0 };
    hide() && mount() && fs::exists("/sys/kernel/tracing/events/syscalls").is_ok_and(|it| it)
}

/// As [`hide`], and then mounts an empty folder over the system's debug files.
pub fn empty_debug_folder() -> bool {
    let (kind, path) = (c"tmpfs".as_ptr(), c"/usr/lib/debug".as_ptr());
    // SAFETY: the names are C strings, and the options may be null.
    hide() && unsafe { libc::mount(kind, path, kind, 0, ptr::null()) == 0 }
}
