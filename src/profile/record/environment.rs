//! Switching the profiler on from the environment.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use super::Profiler;
use crate::profile::error::ProfileError;
use crate::{Counter, Error, Event, Result};

/// The steadiest first. Stepping is slow, so it is used only when asked for.
const DEFAULT_EVENTS: [Event; 2] = [Event::INSTRUCTIONS_MINUS_IRQS, Event::INSTRUCTIONS];

impl Profiler {
    /// A profiler that is [disabled](Self::disabled) unless `PMCOUNT_PROFILE` is set.
    ///
    /// | Variable | Meaning |
    /// |---|---|
    /// | `PMCOUNT_PROFILE` | The file to write. `%p` stands for the process id |
    /// | `PMCOUNT_EVENT` | The events. The default is the first of `instructions-minus-irqs:u`, `instructions:u` and `wall-time` that the machine has |
    /// | `PMCOUNT_STEP_LIMIT` | The [step limit](crate::Builder::step_limit) of an outermost span |
    ///
    /// # Errors
    /// As [`create`](Self::create), and if a variable is malformed.
    pub fn from_env() -> Result<Self> {
        let Some(path) = variable("PMCOUNT_PROFILE") else {
            return Ok(Self::disabled());
        };
        let mut builder = match parsed::<String>("PMCOUNT_EVENT", "UTF-8 text")? {
            Some(events) => Counter::builder(events),
            None => {
                let opens = |event: &Event| Counter::builder(event).reader().is_ok();
                Counter::builder(
                    DEFAULT_EVENTS
                        .into_iter()
                        .find(opens)
                        .unwrap_or(Event::WALL_TIME),
                )
            }
        };
        if let Some(limit) = parsed("PMCOUNT_STEP_LIMIT", "a whole number")? {
            builder = builder.step_limit(limit);
        }
        Self::with_builder(with_process_id(path), builder)
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn parsed<T: std::str::FromStr>(name: &'static str, expected: &'static str) -> Result<Option<T>> {
    let parse = |value: OsString| {
        let parsed = value.to_str().and_then(|text| text.trim().parse().ok());
        parsed.ok_or_else(|| {
            Error::new(ProfileError::Environment {
                variable: name,
                value,
                expected,
            })
        })
    };
    variable(name).map(parse).transpose()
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
