//! Which C library the process runs on.

/// The C library's name, with its version if it tells that.
pub(crate) fn libc_name() -> Option<String> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: the call returns a static string that ends in NUL.
        let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
        Some(format!("glibc {}", version.to_string_lossy()))
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    cfg!(target_env = "musl").then(|| "musl".to_owned())
}
