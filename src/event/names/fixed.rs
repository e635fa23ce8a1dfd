//! The names that mean the same on every machine.

use super::error::{NameError, Quoted};
use super::words::{hex, raw_digits};
use crate::event::cache::CacheEvent;
use crate::event::source::{self, Source};

/// `None` if the name has to be looked up on this machine.
pub(super) fn parse(name: &str) -> Result<Option<Source>, NameError> {
    if name.is_empty() {
        return Err(NameError::Empty);
    }
    // First, because `branches` and `branch-misses` would also pass for cache events.
    if let Some(source) = source::find(name) {
        return Ok(Some(source));
    }
    if let Some(event) = CacheEvent::parse(name) {
        return match event.exists() {
            true => Ok(Some(Source::Cache(event))),
            false => Err(NameError::NoSuchOperation(Quoted::new(name))),
        };
    }
    if let Some(digits) = raw_digits(name) {
        return match hex(digits) {
            Some(config) => Ok(Some(Source::Raw(config))),
            None => Err(NameError::BadRawCode(Quoted::new(name))),
        };
    }
    match CacheEvent::parse_l2(name) {
        Some(meant) => Err(NameError::AmbiguousL2 {
            name: Quoted::new(name),
            meant,
        }),
        None => Ok(None),
    }
}

pub(crate) fn names() -> impl Iterator<Item = String> {
    let generic = source::names().map(|(name, _)| name.to_owned());
    generic.chain(CacheEvent::all().map(|event| event.to_string()))
}
