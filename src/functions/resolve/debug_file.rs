//! Finding the file that holds a stripped file's symbols and lines, in the places that gdb tries.
//!
//! A file from another build would give wrong names, so each must match a build id or a checksum.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::elf::Elf;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// The debug file of `stripped`, which the program knew as `path`.
pub(super) fn find(stripped: &Elf, path: &Path) -> Option<Elf> {
    let by_id = stripped.build_id().and_then(|id| by_build_id(&id));
    by_id.or_else(|| by_debug_link(stripped, path))
}

/// The file into which `dwz` moved the DWARF that `file` shares with others.
#[cfg(feature = "debuginfo")]
pub(super) fn supplement(file: &Elf) -> Option<Elf> {
    let link = file.data_of(".gnu_debugaltlink")?;
    let (name, id) = split_name(&link)?;
    let by_name = || {
        let real_path = file.version()?.path.canonicalize().ok()?;
        with_build_id(&real_path.parent()?.join(name), id)
    };
    by_name().or_else(|| by_build_id(id))
}

fn by_build_id(id: &[u8]) -> Option<Elf> {
    let digits = String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
    let (folder, name) = digits.split_at_checked(2)?;
    let path = format!("{SYSTEM_FOLDER}/.build-id/{folder}/{name}.debug");
    with_build_id(Path::new(&path), id)
}

fn with_build_id(path: &Path, id: &[u8]) -> Option<Elf> {
    Elf::open(path).filter(|file| file.build_id().as_deref() == Some(id))
}

fn by_debug_link(stripped: &Elf, path: &Path) -> Option<Elf> {
    let link = stripped.data_of(".gnu_debuglink")?;
    let (name, rest) = split_name(&link)?;
    let checksum = u32::from_le_bytes(*rest.last_chunk()?);
    // A library is often loaded through a symbolic link.
    let paths = [std::path::absolute(path), path.canonicalize()];
    let folders = paths.iter().flatten().filter_map(|path| path.parent());
    let folders = folders.flat_map(|folder| {
        let in_system = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.into(), folder.join(".debug"), in_system]
    });
    folders
        .filter_map(|folder| Elf::open(&folder.join(name)))
        .find(|file| file.checksum() == Some(checksum))
}

/// Splits a link into the file name that it starts with, and the bytes after that.
fn split_name(link: &[u8]) -> Option<(&Path, &[u8])> {
    let name = CStr::from_bytes_until_nul(link).ok()?.to_bytes();
    Some((Path::new(OsStr::from_bytes(name)), &link[name.len() + 1..]))
}
