//! `instructions-stepped:u`: whether stepping works here, and its readings.

use super::totals::EngineTotals;
use crate::counter::count::Missing;
use crate::counter::request::Options;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::sys::procfs::Fields;
use crate::sys::{self, Epoch, Errno, Gap, Stepping};

/// About 20 s of stepping in a virtual machine.
const DEFAULT_LIMIT: u64 = 2_000_000;

/// Steps granted beyond the limit, for the bracket's own instructions even in a debug build.
const BRACKET_ALLOWANCE: u64 = 2_000;

#[derive(Debug, thiserror::Error)]
#[error("cannot count `instructions-stepped:u`: {0}")]
struct CannotStep(Reason);

#[derive(Debug, thiserror::Error)]
enum Reason {
    #[error("it needs x86-64 Linux; use `instructions:u` or `task-clock`")]
    Platform,
    #[error("process {0} is tracing this one, and would get the traps; run without the debugger")]
    Traced(u32),
    #[error(
        "SIGTRAP cannot be handled here: {0}; allow rt_sigaction, and open the reader outside \
         signal handlers"
    )]
    NoHandler(Errno),
    #[error(
        "a known loop was not stepped exactly, as happens under Valgrind, QEMU and other \
         emulators; run natively, or count `instructions-translated:u`"
    )]
    Inexact,
    #[error("{0}; open the reader before the region")]
    InsideStoppedRegion(Missing),
}

impl Cause for CannotStep {
    fn reason(&self) -> Option<String> {
        Some(self.0.to_string())
    }

    fn kind(&self) -> ErrorKind {
        ErrorKind::Unsupported
    }

    fn errno(&self) -> Option<i32> {
        match self.0 {
            Reason::NoHandler(errno) => Some(errno.0),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stepper {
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
    pub fn check() -> Result<()> {
        Self::step_known_loop().map_err(|reason| Error::new(CannotStep(reason)))
    }

    fn step_known_loop() -> Result<(), Reason> {
        if !cfg!(linux_x86_64) {
            return Err(Reason::Platform);
        }
        if let Some(tracer) = Fields::status("thread-self").tracer() {
            return Err(Reason::Traced(tracer));
        }
        let is_nested = sys::steps().err() != Some(Gap::NotStepping);
        let _stepping = Stepping::begin(BRACKET_ALLOWANCE).map_err(Reason::NoHandler)?;
        match (steps_of_spin(1), steps_of_spin(11)) {
            (Some(short), Some(long)) if long == short + 10 * sys::SPIN_INSTRUCTIONS => Ok(()),
            _ => Err(match sys::steps() {
                Err(gap) if is_nested => Reason::InsideStoppedRegion(Missing::of_gap(gap)),
                _ => Reason::Inexact,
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
