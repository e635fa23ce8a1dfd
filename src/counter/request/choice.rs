//! Choosing, from a list of events, those that this machine can count.

use super::options::RequestedEvent;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::event::Event;

/// What a builder's list of events means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    /// Every event.
    All,
    /// One of this many events at the front, and all the rest.
    FirstOf(usize),
    /// The list in `PMCOUNT_EVENT`: in turn, each event that can be counted beside those taken so far.
    Environment,
}

#[derive(Debug, thiserror::Error)]
enum ChoiceError {
    #[error("none of the events can be counted:{}", one_to_a_line(.0))]
    NoEvent(Vec<Error>),
    #[error("`{0}` is left out, as it does not open beside the events before it: {1}")]
    LeftOut(Event, Error),
}

impl ChoiceError {
    fn first_reason(&self) -> Option<&Error> {
        match self {
            Self::NoEvent(errors) => errors.first(),
            Self::LeftOut(_, error) => Some(error),
        }
    }
}

impl Cause for ChoiceError {
    fn kind(&self) -> ErrorKind {
        self.first_reason()
            .map_or(ErrorKind::Unsupported, Error::kind)
    }

    fn errno(&self) -> Option<i32> {
        self.first_reason()?.errno()
    }
}

fn one_to_a_line(errors: &[Error]) -> String {
    errors.iter().map(|error| format!("\n  {error}")).collect()
}

/// Opens the first candidate that opens together with `rest`. `open` is also given the reasons
/// against those before it.
pub(crate) fn first_of<H>(
    candidates: &[RequestedEvent],
    rest: &[RequestedEvent],
    open: impl Fn(&[RequestedEvent], &[Error]) -> Result<H>,
) -> Result<H> {
    let mut reasons = Vec::new();
    for (at, candidate) in candidates.iter().enumerate() {
        let candidate = RequestedEvent {
            // An optional event always opens, and would hide those after it.
            optional: candidate.optional && at + 1 == candidates.len(),
            ..*candidate
        };
        match open(&[&[candidate], rest].concat(), &reasons) {
            Ok(handle) => return Ok(handle),
            Err(reason) => reasons.push(reason),
        }
    }
    Err(Error::new(ChoiceError::NoEvent(reasons)))
}

/// Opens as many candidates as go together, preferring earlier ones. `open` is also given the
/// reasons against the others.
pub(crate) fn most_of<H>(
    candidates: &[RequestedEvent],
    open: impl Fn(&[RequestedEvent], &[Error]) -> Result<H>,
) -> Result<H> {
    if let Ok(handle) = open(candidates, &[]) {
        return Ok(handle);
    }
    let (mut taken, mut reasons) = (Vec::new(), Vec::new());
    for candidate in candidates {
        match open(&[&taken[..], &[*candidate]].concat(), &[]) {
            Ok(_) => taken.push(*candidate),
            Err(reason) if taken.is_empty() => reasons.push(reason),
            Err(reason) => reasons.push(Error::new(ChoiceError::LeftOut(candidate.event, reason))),
        }
    }
    match taken.is_empty() {
        true => Err(Error::new(ChoiceError::NoEvent(reasons))),
        false => open(&taken, &reasons),
    }
}
