//! What an engine gives when it is read.

use crate::event::Quantity;
use crate::sys::translate::Stop;
use crate::sys::{Epoch, Gap};

/// An engine's running totals, in the order of [`Quantity`].
pub(crate) struct EngineTotals {
    pub values: [u64; Quantity::COUNT],
    pub epoch: Epoch,
}

impl EngineTotals {
    pub fn failed(epoch: Epoch, gap: Gap) -> Self {
        Self {
            values: [0; Quantity::COUNT],
            epoch: epoch.failed(gap),
        }
    }
}

impl From<Stop> for Gap {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::NotTranslating => Self::NotTranslating,
            Stop::Untranslatable => Self::Untranslatable,
            Stop::UnreadableCode => Self::UnreadableCode,
            Stop::RestartableSequence => Self::RestartableSequence,
            Stop::Escaped => Self::Escaped,
            Stop::NoMemory => Self::NoMemory,
            Stop::BadNesting | Stop::Unattributed => Self::BadNesting,
        }
    }
}
