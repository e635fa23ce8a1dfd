//! A process's mappings, as `maps` and `smaps` list them.

use std::ops::Range;

/// A line of `maps`.
#[derive(Debug)]
pub(crate) struct Mapping<'a> {
    pub range: Range<u64>,
    /// Such as `r-xp`.
    pub permissions: &'a [u8; 4],
    /// Where the mapping starts in its file.
    pub offset: u64,
    /// That of its file, or 0.
    pub inode: u64,
    /// A file's path, a name such as `[vdso]`, or nothing.
    pub path: &'a [u8],
}

impl<'a> Mapping<'a> {
    /// A line that is cut to this length still gives everything but the path.
    pub const BYTES_BEFORE_PATH: usize = 16 + 1 + 16 + 1 + 4 + 1 + 16 + 1 + 9 + 1 + 20;

    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let hex = |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut ends = fields.next()?.split(|byte| *byte == b'-');
        Some(Self {
            range: hex(ends.next()?)?..hex(ends.next()?)?,
            permissions: fields.next()?.try_into().ok()?,
            offset: hex(fields.next()?)?,
            // The device comes before the inode.
            inode: str::from_utf8(fields.nth(1)?).ok()?.parse().ok()?,
            path: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    }
}

/// A mapping with the details that `smaps` adds.
#[derive(Debug)]
pub(crate) struct SmapsEntry<'a> {
    pub range: Range<usize>,
    pub path: &'a [u8],
    pub resident_bytes: usize,
    flags: &'a str,
}

impl SmapsEntry<'_> {
    /// Whether `VmFlags` has any of these two-letter names.
    pub fn has(&self, flags: &[&str]) -> bool {
        self.flags.split(' ').any(|flag| flags.contains(&flag))
    }
}

pub(crate) fn parse_smaps(text: &str) -> Vec<SmapsEntry<'_>> {
    let mut entries: Vec<SmapsEntry> = Vec::new();
    for line in text.lines() {
        match (line.split_once(' '), entries.last_mut()) {
            (Some(("VmFlags:", flags)), Some(entry)) => entry.flags = flags,
            (Some(("Rss:", size)), Some(entry)) => {
                entry.resident_bytes = parse_size(size).unwrap_or(0);
            }
            _ => entries.extend(Mapping::parse(line.as_bytes()).map(|mapping| SmapsEntry {
                range: mapping.range.start as usize..mapping.range.end as usize,
                path: mapping.path,
                resident_bytes: 0,
                flags: "",
            })),
        }
    }
    entries
}

/// The bytes in a size such as `  12 kB`.
pub(crate) fn parse_size(text: &str) -> Option<usize> {
    let kibibytes: usize = text.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes.saturating_mul(1024))
}
