//! The frame around each piece of a file, and the numbers and texts that payloads are made of.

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
        bytes[..12].copy_from_slice(fields.map(u32::to_le_bytes).as_flattened());
        bytes[12..16].copy_from_slice(&guard(fields).to_le_bytes());
        bytes[16..].copy_from_slice(&self.checksum.to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8; CHUNK_HEAD_BYTES]) -> Result<Self, Flaw> {
        use ChunkKind::{Finish, Header, Labels, Parent, Records, ThreadEnd, ThreadStart};
        let mut fields = Unpacker(bytes);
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

/// What is wrong with a chunk.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Flaw {
    #[error("the checksum does not match")]
    Checksum,
    #[error("its length is impossible")]
    Length,
    #[error("it is of an unknown kind, or out of place")]
    Kind,
    #[error("a field is malformed")]
    Field,
    #[error("it belongs to a thread that is not running")]
    Thread,
    #[error("a span has a label that was never defined")]
    Label,
    #[error("a span ends that is not open")]
    Span,
    #[error("a span names a parent that was never defined")]
    Parent,
}

pub fn put_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend((text.len() as u32).to_le_bytes());
    bytes.extend(text.as_bytes());
}

/// The part of a payload that is yet to be read.
pub struct Unpacker<'a>(pub &'a [u8]);

impl<'a> Unpacker<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        let (field, rest) = self.0.split_first_chunk().ok_or(Flaw::Field)?;
        self.0 = rest;
        Ok(*field)
    }

    pub fn u32(&mut self) -> Result<u32, Flaw> {
        self.take().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Flaw> {
        self.take().map(u64::from_le_bytes)
    }

    pub fn text(&mut self) -> Result<&'a str, Flaw> {
        let length = self.u32()? as usize;
        let (text, rest) = self.0.split_at_checked(length).ok_or(Flaw::Field)?;
        self.0 = rest;
        std::str::from_utf8(text).map_err(|_| Flaw::Field)
    }

    /// Grows with the items that are really there, whatever number is claimed.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Flaw>,
    ) -> Result<Vec<T>, Flaw> {
        (0..self.u32()?).map(|_| item(self)).collect()
    }
}
