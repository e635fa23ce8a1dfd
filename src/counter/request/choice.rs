//! Choosing, from a list of events, those that this machine can count.

use super::options::RequestedEvent;
use crate::error::{Error, Result};

/// What a builder's list of events means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListMeaning {
    /// Every event.
    All,
    /// One of this many events at the front, and all the rest.
    FirstOf(usize),
    /// The list in `PMCOUNT_EVENT`: in turn, each event that can be counted beside those taken so far.
    Environment,
}

/// Gives every candidate's reason, and has the kind of the first. No list of candidates is empty.
fn none_counts(reasons: &[Error]) -> Error {
    let lines = String::from_iter(reasons.iter().map(|reason| format!("\n  {reason}")));
    reasons[0].reworded(format!("none of the events can be counted:{lines}"))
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
    Err(none_counts(&reasons))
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
            Err(reason) => reasons.push(reason.reworded(format!(
                "`{}` is left out, as it does not open beside the events before it: {reason}",
                candidate.event
            ))),
        }
    }
    match taken.is_empty() {
        true => Err(none_counts(&reasons)),
        false => open(&taken, &reasons),
    }
}
