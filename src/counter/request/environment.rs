//! The environment variables that override a builder's events and options.

use std::env;
use std::ffi::OsString;
use std::str::FromStr;

use crate::error::{Cause, Error, ErrorKind, Result};

pub(crate) const EVENT_VARIABLE: &str = "PMCOUNT_EVENT";
const STEP_LIMIT_VARIABLE: &str = "PMCOUNT_STEP_LIMIT";
const CALLS_VARIABLE: &str = "PMCOUNT_CALLS";

#[derive(Debug, thiserror::Error)]
#[error("{name} is {value:?}, which is not {expected}")]
struct BadVariable {
    name: &'static str,
    value: OsString,
    expected: &'static str,
}

impl Cause for BadVariable {
    fn kind(&self) -> ErrorKind {
        ErrorKind::InvalidInput
    }
}

pub(crate) fn events() -> Result<Option<String>> {
    parsed(EVENT_VARIABLE, "UTF-8 text")
}

pub(crate) fn step_limit() -> Result<Option<u64>> {
    parsed(STEP_LIMIT_VARIABLE, "a whole number")
}

pub(crate) fn calls() -> Result<Option<bool>> {
    Ok(parsed(CALLS_VARIABLE, "1 or 0")?.map(|Switch(is_on)| is_on))
}

struct Switch(bool);

impl FromStr for Switch {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(Self(true)),
            "0" | "false" | "no" | "off" => Ok(Self(false)),
            _ => Err(()),
        }
    }
}

/// Says where the events that could not be opened came from.
pub(crate) fn blame(error: Error) -> Error {
    error.reworded(format!("{error} (the event comes from {EVENT_VARIABLE})"))
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn parsed<T: FromStr>(name: &'static str, expected: &'static str) -> Result<Option<T>> {
    let parse = |value: OsString| {
        let parsed = value.to_str().and_then(|text| text.trim().parse().ok());
        parsed.ok_or_else(|| {
            Error::new(BadVariable {
                name,
                value,
                expected,
            })
        })
    };
    variable(name).map(parse).transpose()
}
