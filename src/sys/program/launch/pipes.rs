//! Looking at a pipe without reading from it.

use std::ffi::c_int;

/// Whether a pipe or a socket is empty, and has no writer left.
pub fn is_used_up(descriptor: c_int) -> bool {
    let mut entry = libc::pollfd {
        fd: descriptor,
        events: libc::POLLRDHUP,
        revents: 0,
    };
    let mut unread: c_int = 0;
    // SAFETY: `entry` and `unread` are writable, and neither call changes the descriptor.
    unsafe {
        libc::poll(&mut entry, 1, 0);
        libc::ioctl(descriptor, libc::FIONREAD, &mut unread);
    }
    entry.revents & (libc::POLLHUP | libc::POLLRDHUP) != 0 && unread == 0
}
