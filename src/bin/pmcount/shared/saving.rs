//! Replacing a file only by a complete new one.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

enum Draft {
    /// A device or a pipe, which is written in place.
    Stream(File),
    /// A new file, and the path that it is to take.
    Beside(NamedTempFile, PathBuf),
}

impl Draft {
    fn of(path: &Path) -> io::Result<Self> {
        // Opening it checks that we may write to it, which a rename would not.
        let (path, permissions) = match File::options().write(true).open(path) {
            Ok(device) if !device.metadata()?.is_file() => return Ok(Self::Stream(device)),
            Ok(old) => (fs::canonicalize(path)?, Some(old.metadata()?.permissions())),
            Err(error) if error.kind() != io::ErrorKind::NotFound || names_a_folder(path) => {
                return Err(error);
            }
            Err(_) => (std::path::absolute(path)?, None),
        };
        let new = tempfile::Builder::new()
            .prefix(".pmcount-")
            .make_in(path.parent().unwrap_or(&path), |path| {
                File::create_new(path)
            })?;
        if let Some(permissions) = permissions {
            new.as_file().set_permissions(permissions)?;
        }
        Ok(Self::Beside(new, path))
    }
}

fn names_a_folder(path: &Path) -> bool {
    path.to_string_lossy().ends_with(std::path::is_separator)
}

/// Finds out whether [`replace`] could write there, and changes nothing.
pub fn check(path: &Path) -> io::Result<()> {
    // Opening a pipe and closing it would end its reader.
    let is_stream = fs::metadata(path).is_ok_and(|old| !old.is_file() && !old.is_dir());
    match is_stream {
        true => Ok(()),
        false => Draft::of(path).map(drop),
    }
}

pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        write(&mut out).and_then(|()| out.flush())
    };
    match Draft::of(path)? {
        Draft::Stream(device) => fill(&device),
        Draft::Beside(new, path) => {
            fill(new.as_file())?;
            new.as_file().sync_all()?;
            new.persist(path)?;
            Ok(())
        }
    }
}
