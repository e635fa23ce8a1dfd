//! The events, options and handles that do not go together.

use crate::counter::request::{HandleKind, Options, RequestedEvent, Target};
use crate::event::{Event, Instrument};
use crate::sys::Fence;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Conflict {
    #[error(
        "`open()` and `reader()` take one event, and {0} were given; use `group()` or \
         `group_reader()`"
    )]
    SeveralEvents(usize),
    #[error("a reader counts only this thread, not {0}; use `open()` or `group()`")]
    ReaderTarget(Target),
    #[error(
        "a reader counts only this thread and from now on, so it cannot `inherit` or \
         `enable_on_exec`; use `open()` or `group()`"
    )]
    ReaderInherits,
    #[error("a reader keeps its registers, so it cannot `multiplex`; use `group()`")]
    ReaderMultiplexes,
    #[error("a reader cannot add up several PMUs; name one, or use `open()` or `group()`")]
    ReaderSums,
    #[error(
        "`fence`, `require_rdpmc` and `pin_to_core_type` apply only to readers; use `reader()` or \
         `group_reader()`"
    )]
    NotAReader,
    #[error(
        "a CPU starts no threads or programs, so it cannot `inherit` or `enable_on_exec`; drop \
         one of the two"
    )]
    CpuInherits,
    #[error(
        "no one type of core counts all of a reader's hardware events; use `group()`, or a reader \
         for each"
    )]
    NoCommonCoreType,
    #[error(
        "`slots` and the topdown metrics share one register, so give them all the same modifiers"
    )]
    TopdownModifiers,
    #[error("a profiler counts each thread by itself, so it cannot `inherit`; drop that option")]
    ProfilerInherits,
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
    EngineNeedsReader,
    #[error("{0} counts only regions of this thread, not {1}; drop `target`")]
    OtherTarget(Instrument, Target),
    #[error("{0} ends when a program is executed, so it cannot `enable_on_exec`; drop that option")]
    EnablesOnExec(Instrument),
    #[error("{0} has no registers to share, so it cannot `multiplex`; drop that option")]
    Multiplexes(Instrument),
    #[error("{0} uses no `rdpmc`, so `require_rdpmc` cannot hold; drop one of the two")]
    RequiresRdpmc(Instrument),
}

impl Conflict {
    /// The first conflict in a request, and the event to name in the error.
    pub fn find(
        requested: &[RequestedEvent],
        handle: HandleKind,
        options: &Options,
    ) -> Option<(Event, Self)> {
        let instrumented =
            (requested.iter()).find_map(|it| Some((it.event, it.event.instrument()?)));
        if let Some((event, instrument)) = instrumented
            && let Some(conflict) = of_engine(instrument, requested, handle, options)
        {
            return Some((event, conflict));
        }
        let conflict = match handle {
            HandleKind::Counter | HandleKind::Reader if requested.len() > 1 => {
                Self::SeveralEvents(requested.len())
            }
            _ if instrumented.is_some() => return None,
            HandleKind::Counter | HandleKind::Group => options.conflict_with_ioctl()?,
            HandleKind::Reader | HandleKind::GroupReader => options.conflict_with_reader()?,
        };
        Some((requested[0].event, conflict))
    }
}

/// What cannot go with `instrument`, which counts one of the events.
fn of_engine(
    instrument: Instrument,
    requested: &[RequestedEvent],
    handle: HandleKind,
    options: &Options,
) -> Option<Conflict> {
    use Conflict as C;
    let mut events = requested.iter().map(|requested| requested.event);
    let stranger = events.find(|event| event.instrument() != Some(instrument));
    let conflict = match (instrument, stranger) {
        (_, None) if options.target != Target::ThisThread => {
            C::OtherTarget(instrument, options.target)
        }
        (Instrument::Stepping, _) if handle != HandleKind::Reader || requested.len() > 1 => {
            C::SteppedNotAlone
        }
        (Instrument::Stepping, _) if options.inherit => C::SteppedInherits,
        (_, Some(stranger)) => C::Mixed(stranger),
        _ if matches!(handle, HandleKind::Counter | HandleKind::Group) => C::EngineNeedsReader,
        _ if options.enable_on_exec => C::EnablesOnExec(instrument),
        _ if options.multiplex => C::Multiplexes(instrument),
        _ if options.require_rdpmc => C::RequiresRdpmc(instrument),
        _ => return None,
    };
    Some(conflict)
}

impl Options {
    fn conflict_with_ioctl(&self) -> Option<Conflict> {
        if self.fence != Fence::Auto || self.require_rdpmc || self.pin_to_core_type {
            Some(Conflict::NotAReader)
        } else {
            ((self.inherit || self.enable_on_exec) && matches!(self.target, Target::Cpu(_)))
                .then_some(Conflict::CpuInherits)
        }
    }

    pub fn conflict_with_reader(&self) -> Option<Conflict> {
        if self.target != Target::ThisThread {
            Some(Conflict::ReaderTarget(self.target))
        } else if self.inherit || self.enable_on_exec {
            Some(Conflict::ReaderInherits)
        } else {
            self.multiplex.then_some(Conflict::ReaderMultiplexes)
        }
    }
}
