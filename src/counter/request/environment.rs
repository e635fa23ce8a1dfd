//! The environment variables that override a builder's events and options.

use std::env;
use std::ffi::OsString;

use crate::error::{Error, ErrorKind, Result, Worded};

pub(crate) const EVENT_VARIABLE: &str = "PMCOUNT_EVENT";
const STEP_LIMIT_VARIABLE: &str = "PMCOUNT_STEP_LIMIT";
const CALLS_VARIABLE: &str = "PMCOUNT_CALLS";

pub(crate) fn events() -> Result<Option<String>> {
    parsed(EVENT_VARIABLE, "UTF-8 text", |text| Some(text.to_owned()))
}

pub(crate) fn step_limit() -> Result<Option<u64>> {
    parsed(STEP_LIMIT_VARIABLE, "a whole number", |text| {
        text.parse().ok()
    })
}

pub(crate) fn calls() -> Result<Option<bool>> {
    let switch = |text: &str| match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    };
    parsed(CALLS_VARIABLE, "1 or 0", switch)
}

/// Says where the events that could not be opened came from.
pub(crate) fn blame(error: Error) -> Error {
    error.reworded(format!("{error} (the event comes from {EVENT_VARIABLE})"))
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn parsed<T>(name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = variable(name) else {
        return Ok(None);
    };
    let parsed = value.to_str().and_then(|text| parse(text.trim()));
    parsed.map(Some).ok_or_else(|| {
        Error::new(Worded {
            kind: ErrorKind::InvalidInput,
            errno: None,
            message: format!("{name} is {value:?}, which is not {expected}"),
        })
    })
}
