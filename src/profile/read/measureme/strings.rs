//! The string table, where strings include each other by id, read with limits.

use std::collections::HashMap;

use super::streams::{HEADER_BYTES, Streams, number};
use crate::profile::error::MeasuremeFlaw as Flaw;

/// The id of the string that holds the metadata. Ids up to this one are looked up in the index.
const METADATA_ID: u64 = 100_000_001;
const INVALID_ID: u64 = METADATA_ID + 1;
const FIRST_ADDRESS_ID: u64 = INVALID_ID + 1;

const REFERENCE: u8 = 0xfe;
const TERMINATOR: u8 = 0xff;
/// Comes before each argument.
pub const SEPARATOR: char = '\x1e';
/// What measureme's tools call a string that is not in the index.
pub const UNKNOWN: &str = "<unknown>";

/// rustc nests one level for each segment of an item's path.
const MAX_DEPTH: usize = 500;
/// The text may come to this many times the file's size, and `SPARE_BYTES` more.
const MAX_EXPANSION: usize = 16;
const SPARE_BYTES: usize = 16 << 20;

pub struct Strings<'a> {
    data: &'a [u8],
    index: HashMap<u64, u64>,
    id_bytes: usize,
    bytes_left: usize,
}

impl<'a> Strings<'a> {
    pub fn new(streams: &'a Streams) -> Self {
        let id_bytes = streams.id_bytes();
        let entries = streams.index[HEADER_BYTES..].chunks_exact(2 * id_bytes);
        Self {
            data: &streams.strings,
            index: entries
                .map(|entry| (number(&entry[..id_bytes]), number(&entry[id_bytes..])))
                .collect(),
            id_bytes,
            bytes_left: (streams.bytes().saturating_mul(MAX_EXPANSION)).saturating_add(SPARE_BYTES),
        }
    }

    pub fn address(&self, id: u64) -> Option<u64> {
        match id {
            ..INVALID_ID => self.index.get(&id).copied(),
            _ => id.checked_sub(FIRST_ADDRESS_ID),
        }
    }

    pub fn metadata(&mut self) -> Result<String, Flaw> {
        self.address(METADATA_ID).ok_or(Flaw::Metadata)?;
        self.text(METADATA_ID)
    }

    pub fn text(&mut self, id: u64) -> Result<String, Flaw> {
        let mut text = String::new();
        self.append(id, 0, &mut text)?;
        Ok(text)
    }

    fn append(&mut self, id: u64, depth: usize, text: &mut String) -> Result<(), Flaw> {
        let Some(address) = self.address(id) else {
            text.push_str(UNKNOWN);
            return Ok(());
        };
        let mut rest = usize::try_from(address)
            .ok()
            .filter(|address| *address >= HEADER_BYTES && depth <= MAX_DEPTH)
            .and_then(|address| self.data.get(address..))
            .ok_or(Flaw::Text)?;
        loop {
            let length = rest.iter().position(|byte| *byte >= REFERENCE);
            let (piece, tail) = rest.split_at(length.ok_or(Flaw::Text)?);
            // A reference costs something too, or references to nothing could take for ever.
            let cost = piece.len() + self.id_bytes;
            self.bytes_left = self.bytes_left.checked_sub(cost).ok_or(Flaw::Expansion)?;
            text.push_str(str::from_utf8(piece).map_err(|_| Flaw::Text)?);
            if tail[0] == TERMINATOR {
                return Ok(());
            }
            let (id, tail) = tail[1..]
                .split_at_checked(self.id_bytes)
                .ok_or(Flaw::Text)?;
            self.append(number(id), depth + 1, text)?;
            rest = tail;
        }
    }
}
