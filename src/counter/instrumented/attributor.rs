//! Counting a translated region by address, so that its functions can be named afterwards.

use crate::counter::count::{Count, Missing};
use crate::error::{Cause, ErrorKind, Result};
use crate::event::{Event, Quantity};
use crate::functions::{self, Bracket, Functions};
use crate::sys::translate::{Attribution, Executions, Request, Suspension};
use crate::sys::{self, Ran, Region};
use crate::translate::weights::{Quantities, Weights};

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoFunctions {
    #[error(
        "`{0}` cannot be counted by function; only translation knows where its instructions went, \
         so count `instructions-translated:u`"
    )]
    NotTranslated(Event),
    #[error("`{0}` has no value: {1}")]
    NoValue(Event, Missing),
}

impl Cause for NoFunctions {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::NotTranslated(_) => ErrorKind::Conflict,
            Self::NoValue(..) => ErrorKind::NoValue,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Attributor {
    request: Request,
    /// The addresses that separate functions, if calls are traced.
    boundaries: Option<&'static [u64]>,
}

/// A region that is being recorded.
pub(crate) struct OpenRecording(Attribution);

/// What ran in a region and in the bracket around it, or in several such.
pub(crate) struct Recording {
    executions: Executions,
    totals: Weights,
    regions: u64,
    /// An address in the function that holds the region.
    holder: u64,
}

impl Attributor {
    pub(crate) fn new(request: Request, traces_calls: bool) -> Self {
        let _uncounted = Suspension::begin();
        Self {
            request,
            boundaries: traces_calls.then(functions::boundaries),
        }
    }

    /// Also counts the threads that a region or its enclosure starts.
    pub fn inheriting(mut self) -> Self {
        self.request.inherit = true;
        self
    }

    #[cfg(feature = "criterion")]
    pub fn with(mut self, quantity: Quantity) -> Self {
        self.request.quantities = self.request.quantities | Quantities::only(quantity);
        self
    }

    /// Whether the functions of this quantity should have a call tree.
    pub fn traces_calls(self, quantity: Quantity) -> bool {
        self.boundaries.is_some() && quantity == Quantity::Instructions
    }

    #[inline]
    pub fn begin(self) -> OpenRecording {
        OpenRecording(Attribution::begin(self.request, self.boundaries))
    }

    #[inline]
    pub fn record<T>(self, region: impl FnOnce() -> T) -> (T, Result<Recording, Missing>) {
        sys::run_inside(region, |region| self.bracket(region))
    }

    /// Records an empty region, which gives the cost to take off other recordings.
    #[inline(never)]
    pub fn record_nothing(mut self) -> Result<Recording, Missing> {
        // Inside another region, the threads that it started would pass for overhead.
        self.request.inherit = false;
        self.record(|| ()).1.map(Recording::into_overhead)
    }

    /// One compiled copy serves every closure and the empty one, so its length is always the same.
    #[inline(never)]
    fn bracket(self, region: Region<'_>) -> (Ran<'_>, Result<Recording, Missing>) {
        let holder = region.address();
        let open = self.begin();
        let ran = region.run();
        (ran, open.recording(holder))
    }
}

impl OpenRecording {
    #[inline(never)]
    pub fn recording(&self, holder: u64) -> Result<Recording, Missing> {
        let executions = self.0.executions();
        let _uncounted = Suspension::begin();
        let executions = executions?;
        Ok(Recording {
            totals: executions.totals(),
            executions,
            regions: 1,
            holder,
        })
    }
}

impl Recording {
    /// For that of an empty region, what every region has of it. Misses come and go, so they do not count.
    pub fn into_overhead(mut self) -> Self {
        let _uncounted = Suspension::begin();
        self.executions.forget_incidents();
        self.totals = self.executions.totals();
        self
    }

    /// The recording's count with the bracket in it.
    pub fn raw_count(&self, quantity: Quantity) -> Count {
        Count::between(0, self.totals[quantity])
    }

    /// The recording's count, less that of as many empty regions.
    pub fn count(&self, empty: &Self, quantity: Quantity) -> Count {
        let overhead = empty.totals[quantity] * self.regions;
        self.raw_count(quantity).less(overhead)
    }

    /// The recording's count by function. The functions add up to [`count`](Self::count).
    pub fn functions(&self, empty: &Self, quantity: Quantity) -> Functions {
        let _uncounted = Suspension::begin();
        let bracket = Bracket {
            empty: &empty.executions,
            regions: self.regions,
            holder: self.holder,
        };
        functions::resolve(&self.executions, bracket, quantity)
    }

    /// `None` if memory has run out.
    pub fn plus(mut self, other: &Self) -> Option<Self> {
        self.executions.add(&other.executions).ok()?;
        self.totals += other.totals;
        self.regions += other.regions;
        Some(self)
    }
}
