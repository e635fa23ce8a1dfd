//! A process's mappings, as `maps` and `smaps` list them.

use std::ops::Range;

#[derive(Debug, PartialEq)]
pub(super) struct Mapping<'a> {
    pub range: Range<usize>,
    /// The first word of the path or pseudo-path, such as `[vdso]`.
    pub name: &'a str,
    pub resident_bytes: usize,
    flags: &'a str,
}

impl Mapping<'_> {
    /// Whether `VmFlags` has any of these two-letter names.
    pub fn has(&self, flags: &[&str]) -> bool {
        self.flags.split(' ').any(|flag| flags.contains(&flag))
    }
}

pub(super) fn parse(text: &str) -> Vec<Mapping<'_>> {
    let mut mappings: Vec<Mapping> = Vec::new();
    for line in text.lines() {
        let (key, rest) = line.split_once(' ').unwrap_or_default();
        match (key, mappings.last_mut()) {
            ("VmFlags:", Some(mapping)) => mapping.flags = rest,
            ("Rss:", Some(mapping)) => mapping.resident_bytes = bytes(rest).unwrap_or(0),
            _ => mappings.extend(range(key).map(|range| Mapping {
                range,
                name: rest.split_whitespace().nth(4).unwrap_or_default(),
                resident_bytes: 0,
                flags: "",
            })),
        }
    }
    mappings
}

fn range(text: &str) -> Option<Range<usize>> {
    let (start, end) = text.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

/// Parses a size such as `  12 kB`.
pub(super) fn bytes(text: &str) -> Option<usize> {
    let kibibytes: usize = text.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes.saturating_mul(1024))
}
