//! One interface to single-stepping and translation: whether each works here, and its readings.

use super::attributor::Attributor;
use crate::counter::count::{Missing, ReadPath};
use crate::counter::refusal::{CannotStep, Refusal};
use crate::counter::request::Options;
use crate::error::Result;
use crate::event::{Event, Instrument, Quantity};
use crate::functions;
use crate::sys::procfs::Fields;
use crate::sys::translate::{self, CannotTranslate, Request, Suspension, Translation};
use crate::sys::{self, Epoch, Stepping};
use crate::translate::weights::{Class, Quantities, Weights};

/// Counts a thread exactly, and only while it is activated.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Engine {
    Stepper {
        limit: u64,
    },
    Translator {
        request: Request,
        traces_calls: bool,
    },
}

/// While one lives, its thread is counted. They nest.
#[allow(dead_code, reason = "the guards act when they are dropped")]
pub(crate) enum Activation {
    /// `None` if stepping could not start, in which case readings say that it is off.
    Stepping(Option<Stepping>),
    Translation(Translation),
}

/// While one lives, its thread runs as fast as its engine allows, and readings mean nothing.
pub(crate) type Suspended = Option<Suspension>;

/// About 20 s of stepping in a virtual machine.
const DEFAULT_LIMIT: u64 = 2_000_000;
/// Steps granted beyond the limit, for the bracket's own instructions even in a debug build.
const BRACKET_ALLOWANCE: u64 = 2_000;

impl Engine {
    /// An engine that counts all of `events`, which must share the instrument.
    pub(crate) fn new(instrument: Instrument, events: &[Event], options: &Options) -> Self {
        match instrument {
            Instrument::Stepping => Self::Stepper {
                limit: options.step_limit.unwrap_or(DEFAULT_LIMIT),
            },
            Instrument::Translation => Self::Translator {
                request: Request {
                    quantities: events.iter().filter_map(|it| it.quantity()).collect(),
                    inherit: options.inherit,
                },
                traces_calls: options.calls,
            },
        }
    }

    /// Checks, on a loop of known length, that this thread can count `event`.
    pub(crate) fn check(instrument: Instrument, event: Event) -> Result<()> {
        let outcome = match Self::new(instrument, &[event], &Options::default()) {
            Self::Stepper { .. } => check_stepping().map_err(Refusal::Stepping),
            Self::Translator { request, .. } => {
                check_translation(request).map_err(Refusal::Translation)
            }
        };
        outcome.map_err(|refusal| refusal.of(event))
    }

    /// The same engine for the crate's own regions, which the user's step limit is not meant for.
    pub fn with_default_limit(self) -> Self {
        self.limit().map_or(self, |_| Self::Stepper {
            limit: DEFAULT_LIMIT,
        })
    }

    /// The same engine for a region of several iterations, each of which may reach the step limit.
    pub fn for_iterations(self, iterations: u64) -> Self {
        self.limit().map_or(self, |limit| Self::Stepper {
            limit: limit.saturating_mul(iterations),
        })
    }

    /// Starts counting. A failure shows in the readings.
    #[inline]
    pub fn activate(self) -> Activation {
        match self {
            Self::Stepper { limit } => {
                Activation::Stepping(Stepping::begin(limit.saturating_add(BRACKET_ALLOWANCE)).ok())
            }
            Self::Translator { request, .. } => {
                Activation::Translation(Translation::begin(request))
            }
        }
    }

    /// Pauses counting. The stepper cannot pause, so the caller must also read before and after the
    /// work, and leave out the difference.
    pub fn suspend(self) -> Suspended {
        matches!(self, Self::Translator { .. }).then(Suspension::begin)
    }

    /// Reads the running totals, in the order of [`Quantity`]. Every read that succeeds runs the same instructions.
    #[inline]
    pub(crate) fn read(self, epoch: Epoch) -> ([u64; Quantity::COUNT], Epoch) {
        let read = match self {
            Self::Stepper { .. } => sys::steps().map(|(instructions, stretch)| {
                let totals = Weights::of(Class::Plain) * instructions;
                (totals.0, epoch.in_stretch(stretch, Missing::NotStepping))
            }),
            Self::Translator { request, .. } => translate::totals(request).map(|it| {
                let epoch = epoch.in_stretch(it.stretch, Missing::NotTranslating);
                (it.values.0, epoch)
            }),
        };
        read.unwrap_or_else(|gap| ([0; Quantity::COUNT], epoch.failed(gap)))
    }

    pub(crate) fn path(self) -> ReadPath {
        match self {
            Self::Stepper { .. } => ReadPath::Stepped,
            Self::Translator { .. } => ReadPath::Translated,
        }
    }

    /// What counts a region by function, if the engine can.
    pub fn attributor(self) -> Option<Attributor> {
        match self {
            Self::Stepper { .. } => None,
            Self::Translator {
                request,
                traces_calls,
            } => Some(Attributor::new(request, traces_calls)),
        }
    }

    /// Whether a region runs thousands of times as long as it would natively.
    pub fn is_slow(self) -> bool {
        matches!(self, Self::Stepper { .. })
    }

    /// The most instructions that a region may have, if there is a limit.
    pub fn limit(self) -> Option<u64> {
        match self {
            Self::Stepper { limit } => Some(limit),
            Self::Translator { .. } => None,
        }
    }
}

/// Checks that this thread can be stepped.
fn check_stepping() -> Result<(), CannotStep> {
    if !cfg!(linux_x86_64) {
        return Err(CannotStep::Platform);
    }
    if let Some(tracer) = Fields::status("thread-self").tracer() {
        return Err(CannotStep::Traced(tracer));
    }
    let is_nested = sys::steps().err() != Some(Missing::NotStepping);
    let _stepping = Stepping::begin(BRACKET_ALLOWANCE).map_err(CannotStep::NoHandler)?;
    match (steps_of_spin(1), steps_of_spin(11)) {
        (Some(short), Some(long)) if long == short + 10 * sys::SPIN_INSTRUCTIONS => Ok(()),
        _ => Err(match sys::steps() {
            Err(gap) if is_nested => CannotStep::InsideStoppedRegion(gap),
            _ => CannotStep::Inexact,
        }),
    }
}

#[inline(never)]
fn steps_of_spin(iterations: u64) -> Option<u64> {
    let (start, _) = sys::steps().ok()?;
    sys::spin(iterations);
    Some(sys::steps().ok()?.0 - start)
}

/// Checks that a loop of known length is counted exactly.
fn check_translation(request: Request) -> Result<(), CannotTranslate> {
    const EXTRA_ROUNDS: u64 = 10;

    translate::check()?;
    if request.quantities.has_any_of(Quantities::OF_ALLOCATORS) {
        let _uncounted = Suspension::begin();
        functions::find_allocators()
            .then_some(())
            .ok_or(CannotTranslate::NoAllocator)?;
    }
    let _translation = Translation::begin(request);
    let short = counts_of_spin(request, 1).map_err(CannotTranslate::Stopped)?;
    let long = counts_of_spin(request, 1 + EXTRA_ROUNDS).map_err(CannotTranslate::Stopped)?;
    // Each round of the loop ends in its one jump.
    let round = Weights::of(Class::Plain) * (sys::SPIN_INSTRUCTIONS - 1) + Weights::of(Class::Jump);
    let error = long - short - round * EXTRA_ROUNDS;
    let exact = request.quantities.without(Quantities::MODELLED);
    let is_exact = exact.iter().all(|it| error[it] == 0);
    is_exact.then_some(()).ok_or(CannotTranslate::Inexact)
}

#[inline(never)]
fn counts_of_spin(request: Request, iterations: u64) -> Result<Weights, Missing> {
    let start = translate::totals(request)?;
    sys::spin(iterations);
    let end = translate::totals(request)?;
    Ok(end.values - start.values)
}
