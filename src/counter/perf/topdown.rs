//! Intel's topdown metrics, which from Ice Lake on open only in a group that `slots` leads.

use super::placement::Placement;
use super::planned_event::PlannedEvent;
use super::topdown;
use crate::counter::refusal::{Conflict, Refusal};
use crate::error::Result;
use crate::event::{Encoding, Event};
use crate::sys::Errno;
use crate::sys::Modifiers;

/// The kernel's made-up codes have event 0, and a umask of 4 for `slots` or 0x80 to 0x87 for a metric.
const SLOTS: u64 = 0x0400;
const FIRST_METRIC: u64 = 0x8000;
const METRIC_NUMBER: u64 = 0x0700;
const EVENT_AND_UMASK: u64 = 0xffff;

fn code(encoding: Encoding) -> Option<u64> {
    (cfg!(has_cpuid) && encoding.is_hardware() && !encoding.is_generic())
        .then_some(encoding.config[0] & EVENT_AND_UMASK)
}

fn has_metric_code(encoding: Encoding) -> bool {
    code(encoding).is_some_and(|code| code & !METRIC_NUMBER == FIRST_METRIC)
}

/// Whether the event has a metric's code on any type of core.
pub(super) fn may_be_metric(planned: &PlannedEvent) -> bool {
    planned.encodings_by_core().any(has_metric_code)
}

/// The `slots` event that must lead this one, if it is a topdown metric. On older CPUs the same
/// code is an ordinary event, which we can tell because it opens alone.
pub(super) fn slots_for(encoding: Encoding) -> Option<Encoding> {
    let is_metric = has_metric_code(encoding)
        && matches!(
            Placement::THIS_THREAD.open(encoding, None),
            Err(Errno(libc::EINVAL))
        );
    let mut slots = encoding;
    slots.config[0] = SLOTS;
    is_metric.then_some(slots)
}

/// If there is a metric among `requests`, moves `slots` to the front or adds it there. Returns where
/// each of the original requests now is.
pub(super) fn put_slots_first(requests: &mut Vec<(Event, Encoding)>) -> Result<Vec<usize>> {
    let mut places: Vec<usize> = (0..requests.len()).collect();
    let needed = (requests.iter()).find_map(|&(event, it)| Some((event, slots_for(it)?)));
    let Some((metric, slots)) = needed else {
        return Ok(places);
    };
    let is_slots = |encoding| code(encoding) == Some(SLOTS);
    // The kernel applies the leader's filter to the metrics, and ignores their own.
    let filters = Modifiers::USER
        .with(Modifiers::KERNEL)
        .with(Modifiers::GUEST_OR_HOST);
    let filter = |it: Encoding| it.modifiers.among(filters);
    let differing = (requests.iter())
        .find(|&&(_, it)| (is_slots(it) || has_metric_code(it)) && filter(it) != filter(slots));
    if let Some(&(event, _)) = differing {
        return Err(Refusal::Conflict(Conflict::TopdownModifiers).of(event));
    }
    let asked_for = requests.iter().position(|&(_, it)| is_slots(it));
    let at = asked_for.unwrap_or(requests.len());
    if asked_for.is_none() {
        requests.push((metric, slots));
    }
    requests[..=at].rotate_right(1);
    for place in &mut places {
        *place = if *place == at {
            0
        } else {
            *place + usize::from(*place < at)
        };
    }
    Ok(places)
}

impl Placement {
    /// Whether the event opens by itself, or after `slots` if it needs that leader.
    pub fn opens(&self, encoding: Encoding) -> bool {
        topdown::slots_for(encoding)
            .map(|slots| self.open(slots, None))
            .transpose()
            .is_ok_and(|leader| self.open(encoding, leader.as_ref()).is_ok())
    }
}
