//! Keeping what has been read of commands' files, for the next event and the next run.

use std::cell::RefCell;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use super::elf::Elf;
use super::object_file::ObjectFile;

/// Each holds a descriptor.
const MAX_KEPT: usize = 16;

thread_local! {
    static KEPT: RefCell<Vec<KeptFile>> = const { RefCell::new(Vec::new()) };
}

/// An executable or a library.
pub(crate) struct CodeFile {
    /// The path that the command knew. It names code that has no symbol, and leads to a debug file.
    pub path: PathBuf,
    /// Where the file can be read, if it still can.
    pub contents: Option<PathBuf>,
}

struct KeptFile {
    identity: Identity,
    object: Rc<ObjectFile>,
    /// The object reads its parts through this, when they are needed.
    _descriptor: File,
}

#[derive(PartialEq)]
struct Identity {
    path: PathBuf,
    inode: (u64, u64),
    changed: (i64, i64),
}

impl CodeFile {
    pub(super) fn read(self) -> ObjectFile {
        ObjectFile::new(self.path, self.contents.as_deref().and_then(Elf::open))
    }

    pub(super) fn read_or_recall(self) -> Rc<ObjectFile> {
        (KEPT.with_borrow_mut(|kept| self.find_or_keep(kept))).unwrap_or_else(|| self.read().into())
    }

    fn find_or_keep(&self, kept: &mut Vec<KeptFile>) -> Option<Rc<ObjectFile>> {
        let contents = self.contents.as_ref()?;
        let status = fs::metadata(contents).ok()?;
        let identity = Identity {
            path: self.path.clone(),
            inode: (status.dev(), status.ino()),
            changed: (status.ctime(), status.ctime_nsec()),
        };
        if let Some(known) = kept.iter().find(|it| it.identity == identity) {
            return Some(Rc::clone(&known.object));
        }
        let descriptor = (kept.len() < MAX_KEPT).then(|| File::open(contents).ok())??;
        let held = Self {
            path: self.path.clone(),
            contents: Some(format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()),
        };
        let object = Rc::new(held.read());
        kept.push(KeptFile {
            identity,
            object: Rc::clone(&object),
            _descriptor: descriptor,
        });
        Some(object)
    }
}
