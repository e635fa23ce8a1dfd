//! Where an export goes. A file is replaced only by a complete export.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::shared::output;
use crate::shared::saving::replace;

pub enum Destination {
    Stdout,
    File(PathBuf),
}

impl Destination {
    pub fn of(path: &Path, inputs: &[&Path]) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        ensure!(
            !identity(path).is_ok_and(|out| inputs
                .iter()
                .flat_map(|it| identity(it))
                .any(|it| it == out))
                && !inputs.contains(&path),
            "{path:?} is the file that is being exported; choose another name for the output"
        );
        Ok(Self::File(path.to_owned()))
    }

    /// A bare `io::Error` from `export` is taken to be a failure to write.
    pub fn write(
        &self,
        export: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut failure = None;
        let write = |out: &mut dyn Write| {
            export(out).map_err(|error| {
                error.downcast().unwrap_or_else(|error| {
                    failure = Some(error);
                    io::ErrorKind::Other.into()
                })
            })
        };
        let outcome = match self {
            Self::Stdout => output::print(write),
            Self::File(path) => {
                replace(path, write).with_context(|| format!("cannot write {path:?}"))
            }
        };
        failure.map_or(outcome, Err)
    }
}

#[cfg(unix)]
fn identity(path: &Path) -> io::Result<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn identity(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path)
}
