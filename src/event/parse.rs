//! One name becomes one [`Event`].

use std::str::FromStr;

use super::cache::CacheEvent;
use super::error::{NameError, Quoted};
use super::{Event, Levels, MAX_NAME_BYTES, Scope, Source, generic, nearest};
use crate::Error;

impl FromStr for Event {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        event(text).map_err(Error::new)
    }
}

pub(super) fn event(text: &str) -> Result<Event, NameError> {
    let text = text.trim();
    if text.len() > MAX_NAME_BYTES {
        return Err(NameError::TooLong(Quoted::new(text)));
    }
    if text.contains(['/', '{', '}']) {
        return Err(NameError::UnsupportedSyntax(Quoted::new(text)));
    }
    if text.contains(',') {
        return Err(NameError::NotOneEvent(Quoted::new(text)));
    }
    let Some((name, letters)) = text.split_once(':') else {
        return source(text).map(Event::unmodified);
    };
    let source = source(name.trim_end())?;
    match Levels::parse(letters.trim_start()) {
        Some(levels) => with_levels(source, levels, text),
        None => Err(NameError::BadModifier(Quoted::new(text))),
    }
}

fn source(name: &str) -> Result<Source, NameError> {
    if name.is_empty() {
        return Err(NameError::Empty);
    }
    // First, because `branches` and `branch-misses` would also pass for cache events.
    if let Some(source) = generic::find(name) {
        return Ok(source);
    }
    if let Some(event) = CacheEvent::parse(name) {
        return match event.exists() {
            true => Ok(Source::Cache(event)),
            false => Err(NameError::NoSuchOperation(Quoted::new(name))),
        };
    }
    if let Some(digits) = raw_digits(name) {
        return match hex(digits) {
            Some(config) => Ok(Source::Raw(config)),
            None => Err(NameError::BadRawCode(Quoted::new(name))),
        };
    }
    Err(match CacheEvent::parse_l2(name) {
        Some(meant) => NameError::AmbiguousL2 {
            name: Quoted::new(name),
            meant,
        },
        None => NameError::Unknown {
            name: Quoted::new(name),
            nearest: nearest::name(name),
        },
    })
}

/// The digits of a name that is meant as a raw code, be they valid or not.
fn raw_digits(name: &str) -> Option<&str> {
    let after_r = name.strip_prefix(['r', 'R']);
    let code = after_r.unwrap_or(name);
    let after_0x = code.strip_prefix("0x").or_else(|| code.strip_prefix("0X"));
    after_0x.or(after_r.filter(|code| {
        code.starts_with(|c: char| c.is_ascii_digit())
            || code.bytes().all(|b| b.is_ascii_hexdigit())
    }))
}

fn hex(digits: &str) -> Option<u64> {
    // `from_str_radix` alone would take a sign.
    let plain = digits.len() <= 16 && digits.bytes().all(|b| b.is_ascii_hexdigit());
    u64::from_str_radix(digits, 16).ok().filter(|_| plain)
}

/// Refuses levels that the kernel would accept and then answer with 0 or ignore.
fn with_levels(source: Source, levels: Levels, text: &str) -> Result<Event, NameError> {
    let (name, event) = (|| Quoted::new(text), source);
    match source.scope() {
        Scope::KernelOnly if !levels.kernel => Err(NameError::KernelOnly {
            name: name(),
            event,
        }),
        Scope::UserOrKernel if !levels.user && !levels.kernel => {
            Err(NameError::NeverInHypervisor {
                name: name(),
                event,
            })
        }
        Scope::UserOnly if levels != Levels::USER => Err(NameError::UserOnly {
            name: name(),
            event,
        }),
        // `task-clock:u` is what perf itself prints for an ordinary user, so it has to parse.
        Scope::Clock if !levels.user => Err(NameError::IndivisibleClock {
            name: name(),
            event,
        }),
        Scope::KernelOnly | Scope::Clock => Ok(Event::unmodified(source)),
        Scope::AnyLevel | Scope::UserOrKernel | Scope::UserOnly => Ok(Event { source, levels }),
    }
}
