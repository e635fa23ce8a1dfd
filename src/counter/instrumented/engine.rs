//! One interface to single-stepping and translation.

use super::attributor::Attributor;
use super::stepper::Stepper;
use super::totals::EngineTotals;
use super::translator::Translator;
use crate::counter::count::ReadPath;
use crate::counter::refusal::Refusal;
use crate::counter::request::Options;
use crate::error::Result;
use crate::event::{Event, Instrument};
use crate::sys::translate::{Suspension, Translation};
use crate::sys::{Epoch, Stepping};

/// Counts a thread exactly, and only while it is activated.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Engine {
    Stepper(Stepper),
    Translator(Translator),
}

/// While one lives, its thread is counted. They nest.
#[allow(dead_code, reason = "the guards act when they are dropped")]
pub(crate) enum Activation {
    /// `None` if stepping could not start, in which case readings say that it is off.
    Stepping(Option<Stepping>),
    Translation(Translation),
}

/// While one lives, its thread runs as fast as its engine allows, and readings mean nothing.
pub(crate) struct Suspended {
    _translation: Option<Suspension>,
}

impl Engine {
    /// An engine that counts all of `events`, which must share the instrument.
    pub(crate) fn new(instrument: Instrument, events: &[Event], options: &Options) -> Self {
        match instrument {
            Instrument::Stepping => Self::Stepper(Stepper::new(options)),
            Instrument::Translation => Self::Translator(Translator::new(events, options)),
        }
    }

    /// Checks, on a loop of known length, that this thread can count `event`.
    pub(crate) fn check(instrument: Instrument, event: Event) -> Result<()> {
        let translator = || Translator::new(&[event], &Options::default());
        let outcome = match instrument {
            Instrument::Stepping => Stepper::check().map_err(Refusal::Stepping),
            Instrument::Translation => translator().check().map_err(Refusal::Translation),
        };
        outcome.map_err(|refusal| refusal.of(event))
    }

    /// The same engine for the crate's own regions, which the user's step limit is not meant for.
    pub fn with_default_limit(self) -> Self {
        match self {
            Self::Stepper(_) => Self::Stepper(Stepper::DEFAULT),
            Self::Translator(_) => self,
        }
    }

    /// The same engine for a region of several iterations, each of which may reach the step limit.
    pub fn for_iterations(self, iterations: u64) -> Self {
        match self {
            Self::Stepper(Stepper { limit }) => Self::Stepper(Stepper {
                limit: limit.saturating_mul(iterations),
            }),
            Self::Translator(_) => self,
        }
    }

    /// Starts counting. A failure shows in the readings.
    #[inline]
    pub fn activate(self) -> Activation {
        match self {
            Self::Stepper(stepper) => Activation::Stepping(stepper.begin()),
            Self::Translator(translator) => Activation::Translation(translator.begin()),
        }
    }

    /// Pauses counting. The stepper cannot pause, so the caller must also read before and after the
    /// work, and leave out the difference.
    pub fn suspend(self) -> Suspended {
        Suspended {
            _translation: matches!(self, Self::Translator(_)).then(Suspension::begin),
        }
    }

    /// Reads the running totals. Every read that succeeds runs the same instructions.
    #[inline]
    pub(crate) fn read(self, epoch: Epoch) -> EngineTotals {
        match self {
            Self::Stepper(_) => Stepper::read(epoch),
            Self::Translator(translator) => translator.read(epoch),
        }
    }

    pub(crate) fn path(self) -> ReadPath {
        match self {
            Self::Stepper(_) => ReadPath::Stepped,
            Self::Translator(_) => ReadPath::Translated,
        }
    }

    /// What counts a region by function, if the engine can.
    pub fn attributor(self) -> Option<Attributor> {
        match self {
            Self::Stepper(_) => None,
            Self::Translator(translator) => Some(translator.attributor()),
        }
    }

    /// Whether a region runs thousands of times as long as it would natively.
    pub fn is_slow(self) -> bool {
        matches!(self, Self::Stepper(_))
    }

    /// The most instructions that a region may have, if there is a limit.
    pub fn limit(self) -> Option<u64> {
        match self {
            Self::Stepper(stepper) => Some(stepper.limit),
            Self::Translator(_) => None,
        }
    }
}
