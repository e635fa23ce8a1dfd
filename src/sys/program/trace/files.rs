//! What a program's file grants to the process that executes it.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

pub(crate) fn has_capabilities(program: &Path) -> bool {
    CString::new(program.as_os_str().as_bytes()).is_ok_and(|path| {
        let name = c"security.capability".as_ptr();
        // SAFETY: both strings end in a null, and a size of 0 asks only for the length.
        unsafe { libc::getxattr(path.as_ptr(), name, ptr::null_mut(), 0) > 0 }
    })
}
