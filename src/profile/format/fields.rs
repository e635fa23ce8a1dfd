//! The numbers and texts that payloads are made of.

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
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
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
