//! Why a handle cannot be opened, with a remedy for each cause.

mod conflict;
mod reason;

pub(super) use conflict::Conflict;
pub(super) use reason::{CannotStep, CannotTranslate, Denial, Refusal};
