//! The translated events: whether translation works here, and its readings.

use super::attributor::Attributor;
use super::totals::EngineTotals;
use crate::counter::count::Missing;
use crate::counter::request::Options;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::event::Event;
use crate::sys::translate::{self, Obstacle, Request, Stop, Translation};
use crate::sys::{self, Epoch, Errno, Gap};
use crate::translate::weights::{Class, Weights};

#[derive(Debug, thiserror::Error)]
#[error("cannot count `{0}`: {1}")]
struct CannotTranslate(Event, Reason);

#[derive(Debug, thiserror::Error)]
enum Reason {
    #[error("translation needs x86-64 Linux; use `instructions:u` or `task-clock`")]
    Platform,
    #[error(
        "this build of pmcount has no translator; turn its feature `translate` on, as with `cargo \
         add pmcount --features translate`"
    )]
    FeatureOff,
    #[error(
        "this thread has a shadow stack, which translated calls would violate; run with \
         GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK"
    )]
    ShadowStack,
    #[error(
        "a policy forbids making memory executable: {0}; lift it (SELinux's `execmem`, systemd's \
         MemoryDenyWriteExecute), or count `instructions-stepped:u`"
    )]
    ExecutableMemory(Errno),
    #[error("the code cache cannot be mapped: {0}; raise `ulimit -v` or vm.max_map_count")]
    Memory(Errno),
    #[error(
        "a known loop was not counted exactly; run outside any emulator, or count \
         `instructions-stepped:u`"
    )]
    Inexact,
    #[error(
        "a known loop had no count, as {0}; open the reader outside regions and signal handlers"
    )]
    Stopped(Missing),
}

impl From<Obstacle> for Reason {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Platform => Self::Platform,
            Obstacle::FeatureOff => Self::FeatureOff,
            Obstacle::ShadowStack => Self::ShadowStack,
            Obstacle::ExecutableMemory(errno) => Self::ExecutableMemory(errno),
            Obstacle::Memory(errno) => Self::Memory(errno),
        }
    }
}

impl From<Stop> for Reason {
    fn from(stop: Stop) -> Self {
        Self::Stopped(Missing::of_gap(Gap::from(stop)))
    }
}

impl Cause for CannotTranslate {
    fn reason(&self) -> Option<String> {
        Some(self.1.to_string())
    }

    fn kind(&self) -> ErrorKind {
        match self.1 {
            Reason::ExecutableMemory(_) => ErrorKind::PermissionDenied,
            Reason::Memory(_) => ErrorKind::Io,
            _ => ErrorKind::Unsupported,
        }
    }

    fn errno(&self) -> Option<i32> {
        match self.1 {
            Reason::ExecutableMemory(errno) | Reason::Memory(errno) => Some(errno.0),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Translator {
    request: Request,
    traces_calls: bool,
}

impl Translator {
    pub fn new(events: &[Event], options: &Options) -> Self {
        Self {
            request: Request {
                quantities: events.iter().filter_map(|it| it.quantity()).collect(),
                inherit: options.inherit,
            },
            traces_calls: options.calls,
        }
    }

    pub fn attributor(self) -> Attributor {
        Attributor::new(self.request.inherit, self.traces_calls)
    }

    pub fn check(event: Event) -> Result<()> {
        Self::new(&[event], &Options::default())
            .count_known_loop()
            .map_err(|reason| Error::new(CannotTranslate(event, reason)))
    }

    fn count_known_loop(self) -> Result<(), Reason> {
        const EXTRA_ROUNDS: u64 = 10;

        translate::check()?;
        let _translation = self.begin();
        let (short, long) = (
            counts_of_spin(self.request, 1)?,
            counts_of_spin(self.request, 1 + EXTRA_ROUNDS)?,
        );
        // Each round of the loop ends in its one jump.
        let round =
            Weights::of(Class::Plain) * (sys::SPIN_INSTRUCTIONS - 1) + Weights::of(Class::Jump);
        let error = long - short - round * EXTRA_ROUNDS;
        let is_exact = self.request.quantities.iter().all(|it| error[it] == 0);
        is_exact.then_some(()).ok_or(Reason::Inexact)
    }

    #[inline]
    pub fn begin(self) -> Translation {
        Translation::begin(self.request)
    }

    #[inline]
    pub fn read(self, epoch: Epoch) -> EngineTotals {
        match translate::totals(self.request) {
            Ok(totals) => EngineTotals {
                values: totals.values.0,
                epoch: epoch.in_stretch(totals.stretch, Gap::NotTranslating),
            },
            Err(stop) => EngineTotals::failed(epoch, Gap::from(stop)),
        }
    }
}

#[inline(never)]
fn counts_of_spin(request: Request, iterations: u64) -> Result<Weights, Stop> {
    let start = translate::totals(request)?;
    sys::spin(iterations);
    let end = translate::totals(request)?;
    Ok(end.values - start.values)
}
