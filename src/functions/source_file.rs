//! Source files, and what results remember of their text.
//!
//! Results hold no source. They hold a short hash of each line of the user's own files, which is enough
//! to pair the lines of two versions, and to tell whether a file on disk is the one that was compiled.

use std::cmp::Ordering;
use std::sync::Arc;

/// Parts of the paths at which Cargo and rustup keep other people's code.
const LIBRARY_FOLDERS: [&str; 3] = ["/registry/src/", "/git/checkouts/", "/lib/rustlib/"];
/// Where the standard library and the system's libraries say that their source is.
const LIBRARY_ROOTS: [&str; 5] = [
    "/rustc/",
    "/rust/deps/",
    "/usr/include/",
    "/usr/lib/",
    "/usr/src/debug/",
];

/// A hash of one line's text, without the white space around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineHash(pub(super) u32);

impl LineHash {
    /// How many hexadecimal digits a hash has.
    pub(super) const DIGITS: usize = 6;

    /// FNV-1a, folded. Results are compared across releases, so this must never change.
    fn of(line: &[u8]) -> Self {
        let step = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
        let hash = line.trim_ascii().iter().fold(0x811c_9dc5, step);
        let bits = 4 * Self::DIGITS;
        Self((hash >> bits ^ hash) & ((1 << bits) - 1))
    }
}

/// A file that debug information names.
#[derive(Debug)]
pub struct SourceFile {
    /// As the compiler recorded it.
    pub path: String,
    /// Whether it is the user's, and not a library's.
    pub is_own: bool,
    /// The hash of each line. It is empty unless the file is the user's, and its text was known.
    pub hashes: Vec<LineHash>,
}

impl SourceFile {
    /// A longer file is not read.
    pub const MAX_BYTES: u64 = 4 << 20;

    /// A file of which only the path is known.
    pub(super) fn named(path: &str) -> Self {
        let is_library = LIBRARY_ROOTS.iter().any(|it| path.starts_with(it))
            || LIBRARY_FOLDERS.iter().any(|it| path.contains(it));
        Self {
            path: path.to_owned(),
            is_own: !is_library,
            hashes: Vec::new(),
        }
    }

    /// Reads the file, unless it is a library's or has changed since the program was `built`.
    #[cfg(all(has_translator, feature = "debuginfo"))]
    pub(super) fn read(path: &str, built: std::time::SystemTime) -> Self {
        let (mut file, path) = (Self::named(path), std::path::Path::new(path));
        let status = || path.metadata().ok().filter(|it| it.is_file());
        let is_vendored = || (path.ancestors()).any(|it| it.join(".cargo-checksum.json").exists());
        // The debug information of the system's libraries has relative paths that lead nowhere.
        file.is_own = file.is_own && (path.is_absolute() || status().is_some()) && !is_vendored();
        let is_as_built = |it: std::fs::Metadata| {
            it.len() <= Self::MAX_BYTES && it.modified().is_ok_and(|it| it <= built)
        };
        if file.is_own && status().is_some_and(is_as_built) {
            file.hashes = Self::hashes_of(&std::fs::read(path).unwrap_or_default());
        }
        file
    }

    /// The lines of a text, with their ends.
    pub fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        text.split_inclusive(|byte| *byte == b'\n')
    }

    /// The hash of each line of a text.
    pub fn hashes_of(text: &[u8]) -> Vec<LineHash> {
        Self::lines_of(text).map(LineHash::of).collect()
    }
}

/// Within one count, a path stands for one file.
impl Ord for SourceFile {
    fn cmp(&self, other: &Self) -> Ordering {
        match std::ptr::eq(self, other) {
            true => Ordering::Equal,
            false => self.path.cmp(&other.path),
        }
    }
}

impl PartialOrd for SourceFile {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SourceFile {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Eq for SourceFile {}

/// A line of a file, as far as either is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// `None` for code that has no debug information.
    pub file: Option<Arc<SourceFile>>,
    /// From 1. `None` for code that the compiler made up, or merged from several lines.
    pub line: Option<u32>,
}

impl Location {
    /// The file's path.
    pub fn path(&self) -> Option<&str> {
        self.file.as_ref().map(|file| file.path.as_str())
    }

    /// The file, if it is the user's.
    pub fn own_file(&self) -> Option<&SourceFile> {
        self.file.as_deref().filter(|file| file.is_own)
    }
}
