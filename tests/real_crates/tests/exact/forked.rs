//! Running code in a forked child, so that every way of counting starts from the same state.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::FromRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value;

const TIMEOUT_SECONDS: u32 = 300;

/// A child's result. Until it is read, it has left no mark on the parent's heap.
pub struct Reply(File);

impl Reply {
    pub fn of(body: impl FnOnce() -> Value) -> Self {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"reply".as_ptr(), 0) };
        assert!(descriptor >= 0);
        // SAFETY: the descriptor is new.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        let mut status = 0;
        // SAFETY: glibc keeps `malloc` usable in the child, which never returns from here.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(TIMEOUT_SECONDS);
                let reply = || file.write_all(body().to_string().as_bytes()).unwrap();
                libc::_exit(catch_unwind(AssertUnwindSafe(reply)).is_err().into());
            }
            assert!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
        }
        assert_eq!(status, 0, "the child's wait status");
        Self(file)
    }

    pub fn read(mut self) -> Value {
        let mut text = String::new();
        self.0.rewind().unwrap();
        self.0.read_to_string(&mut text).unwrap();
        serde_json::from_str(&text).unwrap()
    }
}
