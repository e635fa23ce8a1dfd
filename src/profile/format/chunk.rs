//! The frame around each piece of a file.

use super::fields::{Fields, Flaw};

pub const CHUNK_HEAD_BYTES: usize = 24;
const MAX_PAYLOAD_BYTES: u32 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkKind {
    Header = 1,
    Labels = 2,
    ThreadStart = 3,
    Records = 4,
    ThreadEnd = 5,
    Finish = 6,
    Parent = 7,
}

#[derive(Clone, Copy, Debug)]
pub struct ChunkHead {
    pub kind: ChunkKind,
    pub thread: u32,
    pub length: u32,
    pub checksum: u64,
}

impl ChunkHead {
    pub fn encode(self) -> [u8; CHUNK_HEAD_BYTES] {
        let fields = [self.kind as u32, self.thread, self.length];
        let mut bytes = [0; CHUNK_HEAD_BYTES];
        for (to, field) in bytes
            .chunks_exact_mut(4)
            .zip(fields.into_iter().chain([guard(fields)]))
        {
            to.copy_from_slice(&field.to_le_bytes());
        }
        bytes[16..].copy_from_slice(&self.checksum.to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8; CHUNK_HEAD_BYTES]) -> Result<Self, Flaw> {
        use ChunkKind::{Finish, Header, Labels, Parent, Records, ThreadEnd, ThreadStart};
        let mut fields = Fields(bytes);
        let [kind, thread, length] = [fields.u32()?, fields.u32()?, fields.u32()?];
        if fields.u32()? != guard([kind, thread, length]) {
            return Err(Flaw::Checksum);
        }
        if length > MAX_PAYLOAD_BYTES {
            return Err(Flaw::Length);
        }
        let known = [
            Header,
            Labels,
            ThreadStart,
            Records,
            ThreadEnd,
            Finish,
            Parent,
        ];
        let kind = known
            .into_iter()
            .find(|known| *known as u32 == kind)
            .ok_or(Flaw::Kind)?;
        Ok(Self {
            kind,
            thread,
            length,
            checksum: fields.u64()?,
        })
    }
}

/// Without it a damaged length would pass for a file that was cut short.
fn guard(fields: [u32; 3]) -> u32 {
    !fields.into_iter().fold(0, u32::wrapping_add)
}

/// The sum of the payload's 64-bit words. It catches any damage to one word, and unlike a CRC it adds
/// only a few instructions to a span.
pub fn checksum(payload: &[u8]) -> u64 {
    const LANES: usize = 16;
    let (words, rest) = payload.as_chunks::<8>();
    let (blocks, words) = words.as_chunks::<LANES>();
    let mut sums = [0_u64; LANES];
    for block in blocks {
        for (sum, word) in sums.iter_mut().zip(block) {
            *sum = sum.wrapping_add(u64::from_le_bytes(*word));
        }
    }
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    words
        .iter()
        .chain([&last])
        .map(|word| u64::from_le_bytes(*word))
        .chain(sums)
        .fold(0, u64::wrapping_add)
}
