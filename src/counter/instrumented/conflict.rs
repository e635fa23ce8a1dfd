//! The handles, options and other events that an engine cannot go with.

use crate::counter::builder::{Handle, Options};
use crate::counter::plan::Wanted;
use crate::counter::refusal::{Conflict, Refusal};
use crate::counter::target::Target;
use crate::error::Result;
use crate::event::{Event, Instrument};

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(in crate::counter) enum EngineConflict {
    #[error(
        "single-stepping opens alone and with `reader()`, as other events would measure the \
         stepper"
    )]
    SteppedNotAlone,
    #[error("single-stepping follows one thread, so it cannot `inherit`; translation can")]
    SteppedInherits,
    #[error(
        "translated events do not mix with `{0}`, which would measure the translator; count it \
         in a run of its own, or choose between the two with `Counter::first_of`"
    )]
    Mixed(Event),
    #[error(
        "translation counts a region of this thread, and not through the kernel; use `reader()` \
         or `group_reader()`"
    )]
    NotAReader,
    #[error("{0} counts only regions of this thread, not {1}; drop `target`")]
    OtherTarget(Instrument, Target),
    #[error("{0} ends when a program is executed, so it cannot `enable_on_exec`; drop that option")]
    EnablesOnExec(Instrument),
    #[error("{0} has no registers to share, so it cannot `multiplex`; drop that option")]
    Multiplexes(Instrument),
    #[error("{0} uses no `rdpmc`, so `require_rdpmc` cannot hold; drop one of the two")]
    RequiresRdpmc(Instrument),
}

/// Refuses what cannot go with `event`, which is in `wanted` and is counted by `instrument`.
pub(in crate::counter) fn check_request(
    event: Event,
    instrument: Instrument,
    wanted: &[Wanted],
    handle: Handle,
    options: &Options,
) -> Result<()> {
    use EngineConflict as C;
    let mut events = wanted.iter().map(|wanted| wanted.event);
    let stranger = events.find(|event| event.instrument() != Some(instrument));
    let conflict = match (instrument, stranger) {
        (Instrument::Stepping, _) if handle != Handle::Reader || wanted.len() > 1 => {
            C::SteppedNotAlone
        }
        (Instrument::Stepping, _) if options.inherit => C::SteppedInherits,
        (_, Some(stranger)) => C::Mixed(stranger),
        _ if options.target != Target::ThisThread => C::OtherTarget(instrument, options.target),
        _ if matches!(handle, Handle::Counter | Handle::Group) => C::NotAReader,
        _ if options.enable_on_exec => C::EnablesOnExec(instrument),
        _ if options.multiplex => C::Multiplexes(instrument),
        _ if options.require_rdpmc => C::RequiresRdpmc(instrument),
        _ => return Ok(()),
    };
    Err(Refusal::Conflict(Conflict::Engine(conflict)).of(event))
}
