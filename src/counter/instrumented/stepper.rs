//! `instructions-stepped:u`: whether stepping works here, and its readings.

use super::totals::EngineTotals;
use crate::counter::count::Missing;
use crate::counter::refusal::CannotStep;
use crate::counter::request::Options;
use crate::sys::procfs::Fields;
use crate::sys::{self, Epoch, Gap, Stepping};

/// About 20 s of stepping in a virtual machine.
const DEFAULT_LIMIT: u64 = 2_000_000;

/// Steps granted beyond the limit, for the bracket's own instructions even in a debug build.
const BRACKET_ALLOWANCE: u64 = 2_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stepper {
    pub limit: u64,
}

impl Stepper {
    pub const DEFAULT: Self = Self {
        limit: DEFAULT_LIMIT,
    };

    pub fn new(options: &Options) -> Self {
        Self {
            limit: options.step_limit.unwrap_or(DEFAULT_LIMIT),
        }
    }

    /// Checks that this thread can be stepped.
    pub fn check() -> Result<(), CannotStep> {
        if !cfg!(linux_x86_64) {
            return Err(CannotStep::Platform);
        }
        if let Some(tracer) = Fields::status("thread-self").tracer() {
            return Err(CannotStep::Traced(tracer));
        }
        let is_nested = sys::steps().err() != Some(Gap::NotStepping);
        let _stepping = Stepping::begin(BRACKET_ALLOWANCE).map_err(CannotStep::NoHandler)?;
        match (steps_of_spin(1), steps_of_spin(11)) {
            (Some(short), Some(long)) if long == short + 10 * sys::SPIN_INSTRUCTIONS => Ok(()),
            _ => Err(match sys::steps() {
                Err(gap) if is_nested => CannotStep::InsideStoppedRegion(Missing::of_gap(gap)),
                _ => CannotStep::Inexact,
            }),
        }
    }

    /// If stepping cannot start, readings will say that it is off.
    pub fn begin(self) -> Option<Stepping> {
        Stepping::begin(self.limit.saturating_add(BRACKET_ALLOWANCE)).ok()
    }

    #[inline]
    pub fn read(epoch: Epoch) -> EngineTotals {
        match sys::steps() {
            Ok((instructions, stretch)) => EngineTotals {
                values: [instructions, 0],
                epoch: epoch.in_stretch(stretch, Gap::NotStepping),
            },
            Err(gap) => EngineTotals::failed(epoch, gap),
        }
    }
}

#[inline(never)]
fn steps_of_spin(iterations: u64) -> Option<u64> {
    let (start, _) = sys::steps().ok()?;
    sys::spin(iterations);
    Some(sys::steps().ok()?.0 - start)
}
