//! The executable and the libraries that the dynamic loader has mapped.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::slice;

pub(crate) struct LoadedObject {
    /// `None` for the executable.
    pub path: Option<PathBuf>,
    /// What was added to the addresses in its file.
    pub base: u64,
    pub code: Vec<Range<u64>>,
}

/// In the order of loading.
pub(crate) fn loaded_objects() -> Vec<LoadedObject> {
    unsafe extern "C" fn add(
        info: *mut libc::dl_phdr_info,
        _: usize,
        objects: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and passes on the pointer given below.
        let (base, name, headers, objects) = unsafe {
            let name = (*info).dlpi_name;
            (
                (*info).dlpi_addr,
                if name.is_null() {
                    c""
                } else {
                    CStr::from_ptr(name)
                },
                slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
                &mut *objects.cast::<Vec<LoadedObject>>(),
            )
        };
        let is_code = |header: &&libc::Elf64_Phdr| {
            header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0
        };
        let bytes = |header: &libc::Elf64_Phdr| {
            let start = base.wrapping_add(header.p_vaddr);
            start..start + header.p_filesz
        };
        objects.push(LoadedObject {
            path: (!name.is_empty()).then(|| OsStr::from_bytes(name.to_bytes()).into()),
            base,
            code: headers.iter().filter(is_code).map(bytes).collect(),
        });
        0
    }

    let mut objects = Vec::new();
    // SAFETY: the callback gets the pointer that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut objects).cast()) };
    objects
}

/// How many times the loader has added or removed an object. Asking takes nothing from the heap.
pub(crate) fn loader_changes() -> u64 {
    unsafe extern "C" fn read(
        info: *mut libc::dl_phdr_info,
        _: usize,
        changes: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and passes on the pointer given below.
        unsafe { *changes.cast::<u64>() = (*info).dlpi_adds + (*info).dlpi_subs };
        // Every object has the same figures, so the first one ends the walk.
        1
    }

    let mut changes = 0_u64;
    // SAFETY: the callback gets the pointer that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(read), (&raw mut changes).cast()) };
    changes
}
