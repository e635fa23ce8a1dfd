//! The profile file, as `docs/formats.md` specifies it. Every later release must read it.

mod chunk;
mod intervals;
mod metadata;
mod records;

pub(super) use chunk::{
    CHUNK_HEAD_BYTES, ChunkHead, ChunkKind, Flaw, Unpacker, checksum, put_text,
};
pub(super) use intervals::{Boundary, Intervals};
pub use metadata::EventInfo;
pub(super) use metadata::{Calibration, Header, ThreadEntry};
pub(super) use records::{Edge, PauseCause, RawRecord, Role, SPAN_ID_PERIOD, tag};

pub(super) const MAGIC: [u8; 12] = *b"\x89pmcount\r\n\x1a\n";
/// Has no hits, blocked spans or parents. It is read, and no longer written.
pub(super) const FIRST_VERSION: u32 = 1;
pub(super) const VERSION: u32 = 2;

pub(super) const MAX_LABEL_BYTES: usize = 1 << 20;
pub(super) const MAX_LABELS: usize = 1 << 24;
pub(super) const MAX_PARENTS: u32 = 1 << 26;

/// Label 0, which stands in for another profiler's label and for one past a limit.
pub(super) const UNKNOWN_LABEL: &str = "(unknown label)";

/// Starts a `.mm_profdata` file, which can be read in place of a profile.
pub(super) const MEASUREME_MAGIC: [u8; 4] = *b"MMPD";
/// The versions of that format that can be read.
pub(super) const MEASUREME_VERSIONS: [u32; 2] = [8, 9];
pub(super) const MAX_MEASUREME_BYTES: u64 = 16 << 30;
