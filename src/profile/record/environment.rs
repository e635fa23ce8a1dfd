//! Switching the profiler on from the environment.

use std::ffi::OsString;
use std::path::PathBuf;

use super::profiler::Profiler;
use crate::counter::Counter;
use crate::counter::environment::variable;
use crate::error::Result;
use crate::event::Event;

/// The steadiest first. Translation and stepping change how the program runs, so they are used only
/// when asked for.
const DEFAULT_EVENTS: [Event; 3] = [
    Event::INSTRUCTIONS_MINUS_IRQS,
    Event::INSTRUCTIONS,
    Event::WALL_TIME,
];

impl Profiler {
    /// A profiler that is [disabled](Self::disabled) unless `PMCOUNT_PROFILE` is set.
    ///
    /// | Variable | Meaning |
    /// |---|---|
    /// | `PMCOUNT_PROFILE` | The file to write. `%p` stands for the process id |
    /// | `PMCOUNT_EVENT` | The events. The default is the first of `instructions-minus-irqs:u`, `instructions:u` and `wall-time` that the machine has |
    /// | `PMCOUNT_STEP_LIMIT` | The [step limit](crate::Builder::step_limit) of an outermost span |
    ///
    /// Of a list, each event is taken in turn if it can be counted beside those taken so far, and the
    /// profile's caveats say why any is left out. So `instructions-minus-irqs:u,instructions-translated:u`
    /// counts with the PMU where there is one, and by translation where there is none.
    ///
    /// ```
    /// let profiler = pmcount::Profiler::from_env()?;
    /// assert_eq!(profiler.is_enabled(), std::env::var_os("PMCOUNT_PROFILE").is_some());
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`create`](Self::create), and if a variable is malformed.
    pub fn from_env() -> Result<Self> {
        let Some(path) = variable("PMCOUNT_PROFILE") else {
            return Ok(Self::disabled());
        };
        let mut builder = Counter::first_of(DEFAULT_EVENTS).with_environment()?;
        if !builder.is_from_environment() {
            // Nobody named the events that are passed over, so the profile need not explain them.
            let event = builder.clone().reader()?.event();
            builder = builder.with_events(event);
        }
        Self::with_builder(with_process_id(path), builder)
    }
}

/// The id is padded, as an allocation whose size followed its length would shift the whole heap.
fn with_process_id(path: OsString) -> PathBuf {
    let id = std::process::id();
    let digits: String = (0..7)
        .rev()
        .filter_map(|place| char::from_digit(id / 10_u32.pow(place) % 10, 10))
        .collect();
    path.into_string()
        .map_or_else(PathBuf::from, |path| path.replace("%p", &digits).into())
}
