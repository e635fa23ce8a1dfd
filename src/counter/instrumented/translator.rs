//! The translated events: whether translation works here, and its readings.

use super::attributor::Attributor;
use super::totals::EngineTotals;
use crate::counter::count::Missing;
use crate::counter::refusal::CannotTranslate;
use crate::counter::request::Options;
use crate::event::Event;
use crate::sys::translate::{self, Obstacle, Request, Stop, Translation};
use crate::sys::{self, Epoch, Gap};
use crate::translate::weights::{Class, Weights};

impl From<Stop> for CannotTranslate {
    fn from(stop: Stop) -> Self {
        Self::Stopped(Missing::of_gap(Gap::from(stop)))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Translator {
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

    /// Checks that a loop of known length is counted exactly.
    pub fn check(self) -> Result<(), CannotTranslate> {
        const EXTRA_ROUNDS: u64 = 10;

        translate::check().map_err(|obstacle| match obstacle {
            Obstacle::Platform => CannotTranslate::Platform,
            Obstacle::FeatureOff => CannotTranslate::FeatureOff,
            Obstacle::ShadowStack => CannotTranslate::ShadowStack,
            Obstacle::ExecutableMemory(errno) => CannotTranslate::ExecutableMemory(errno),
            Obstacle::Memory(errno) => CannotTranslate::Memory(errno),
        })?;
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
        is_exact.then_some(()).ok_or(CannotTranslate::Inexact)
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
