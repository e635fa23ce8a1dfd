//! The records in a thread's stream of readings.

/// The low bits of a record's tag. The rest is a label's index with its [`Role`], a span's id, a
/// pause's cause or a parent's number.
pub mod tag {
    pub const BITS: u32 = 3;
    pub const MASK: u32 = (1 << BITS) - 1;
    pub const BEGIN: u32 = 0;
    pub const BEGIN_WITH_NUMBER: u32 = 1;
    pub const BEGIN_WITH_LABEL: u32 = 2;
    pub const END: u32 = 3;
    pub const PAUSE: u32 = 4;
    pub const RESUME: u32 = 5;
    pub const UNDER: u32 = 6;
}

/// What a span is to its label. It lies above the label's index in a record that begins a span.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Call,
    Blocked,
    /// An empty span, so that the calibration holds for it.
    Hit,
}

impl Role {
    pub const SHIFT: u32 = 24;
    pub const MASK: u32 = 3 << Self::SHIFT;
    /// No label with its role is as large.
    pub const LIMIT: u64 = 4 << Self::SHIFT;

    /// The role and the label's index.
    #[inline]
    pub fn split(payload: u32) -> Option<(Self, u32)> {
        let role = [Self::Call, Self::Blocked, Self::Hit].get((payload >> Self::SHIFT) as usize)?;
        Some((*role, payload % (1 << Self::SHIFT)))
    }
}

/// A span's id is the offset in words of its first record, modulo this.
pub const SPAN_ID_PERIOD: u64 = 1 << (u32::BITS - tag::BITS);

/// Which of the profiler's functions made a record, and so what it cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Edge {
    Begin,
    BeginWithArgument,
    End,
}

impl Edge {
    pub const COUNT: usize = 3;
}

/// Why the profiler paused to do work of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PauseCause {
    FlushAfter(Edge),
    Label,
}

impl PauseCause {
    pub const COUNT: usize = Edge::COUNT + 1;

    pub const fn index(self) -> usize {
        match self {
            Self::FlushAfter(edge) => edge as usize,
            Self::Label => Edge::COUNT,
        }
    }
}

#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub kind: u32,
    pub payload: u32,
    pub argument: u64,
    pub(super) status: u32,
    pub(super) values: &'a [[u8; 8]],
}

impl<'a> RawRecord<'a> {
    /// The first record of `words` and its length, or `None` if it is not all there.
    #[inline]
    pub fn split_off(words: &'a [[u8; 8]], events: usize) -> Option<(Self, usize)> {
        let head = u64::from_le_bytes(*words.first()?);
        let (status, full_tag) = (head as u32, (head >> 32) as u32);
        let kind = full_tag & tag::MASK;
        let first_value = 1 + usize::from(matches!(
            kind,
            tag::BEGIN_WITH_NUMBER | tag::BEGIN_WITH_LABEL
        ));
        let values = words.get(first_value..first_value + events)?;
        let argument = u64::from_le_bytes(words[first_value - 1]);
        Some((
            Self {
                kind,
                payload: full_tag >> tag::BITS,
                argument,
                status,
                values,
            },
            first_value + events,
        ))
    }
}
