//! Reading procfs and sysfs, where any file may be missing or hold anything.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use pmcount::__program::diagnosis::parse_cpu_list;

use super::finding::Finding;

/// Far more than any setting.
const MOST_BYTES: u64 = 1 << 16;

/// Why a file gave no setting.
pub struct Unread {
    path: String,
    /// `None` if it was read, and holds something else.
    error: Option<io::ErrorKind>,
}

impl Unread {
    /// Whether the kernel lacks the feature. `witness` is a file that every kernel has, so that a
    /// hidden or unmounted directory is not taken for that.
    pub fn is_not_offered(&self, witness: &str) -> bool {
        self.error == Some(io::ErrorKind::NotFound) && Path::new(witness).exists()
    }
}

impl From<Unread> for Finding {
    fn from(Unread { path, error }: Unread) -> Self {
        Self::unknown(match error {
            Some(io::ErrorKind::NotFound) => format!("there is no {path}"),
            Some(kind) => format!("cannot read {path}: {kind}"),
            None => format!("unexpected text in {path}"),
        })
    }
}

pub fn parsed<T>(path: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, Unread> {
    let unread = |error| Unread {
        path: path.to_owned(),
        error,
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes))
        .map_err(|error| unread(Some(error.kind())))?;
    parse(String::from_utf8_lossy(&bytes).trim()).ok_or_else(|| unread(None))
}

pub fn switch(path: &str) -> Result<bool, Unread> {
    parsed(path, |text| match text {
        "0" => Some(false),
        "1" => Some(true),
        _ => None,
    })
}

pub fn cpus(path: &str) -> Result<BTreeSet<u32>, Unread> {
    parsed(path, parse_cpu_list)
}

/// The text, cut to a length that suits a screen.
pub fn short(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.chars().take(100).collect())
}

/// A set of CPUs as the kernel writes it, such as `0-3,8`.
pub fn cpu_list(cpus: &BTreeSet<u32>) -> String {
    let cpus = Vec::from_iter(cpus.iter().copied());
    let ranges = cpus
        .chunk_by(|cpu, next| cpu + 1 == *next)
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    ranges.collect::<Vec<_>>().join(",")
}
