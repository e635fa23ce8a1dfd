//! What stands between the slashes of `pmu/term=value,.../`.

use std::fmt;

use super::device::CONFIG_WORDS;
use super::error::{NameError, Quoted};
use super::words::number;
use super::{fixed, vendor, words};
use crate::cpu::{Device, is_word};
use crate::event::encoding::{Encoding, Hardware};
use crate::event::source::{self, Named, Scale, Source};

/// perf's own terms that set up sampling or tracing, or steer the perf tool.
#[rustfmt::skip]
const NOT_FOR_COUNTING: &[&str] = &[
    "period", "freq", "time", "call-graph", "stack-size", "max-stack", "nr", "branch_type",
    "inherit", "no-inherit", "overwrite", "no-overwrite", "percore", "aux-output", "aux-action",
    "aux-sample-size", "metric-id", "driver-config",
];

/// A word, with or without a number.
type Term = (String, Option<u64>);

/// The event that a word between the slashes names.
struct Base {
    /// Its canonical name.
    name: String,
    /// The code of a generic or a vendor's event. An alias has none.
    code: Option<Encoding>,
}

/// The user's terms, before they are checked against a PMU.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    terms: Vec<Term>,
    given_name: Option<String>,
}

impl Terms {
    /// Reads `list`, which is part of `text`.
    pub fn parse(list: &str, text: &str) -> Result<Self, NameError> {
        let mut parsed = Self::default();
        if list.trim().is_empty() {
            return Ok(parsed);
        }
        let mut in_quotes = false;
        let ends_a_term = |character| {
            in_quotes ^= character == '\'';
            character == ',' && !in_quotes
        };
        for item in list.split(ends_a_term) {
            let (key, value) = split(item);
            let refuse =
                |refusal: fn(_, _) -> _| Err(refusal(Quoted::new(text), Quoted::new(item.trim())));
            if key.eq_ignore_ascii_case("name") {
                match value.and_then(given_name) {
                    None => return refuse(NameError::BadGivenName),
                    Some(_) if parsed.given_name.is_some() => {
                        return refuse(NameError::RepeatedTerm);
                    }
                    name => parsed.given_name = name,
                }
            } else if NOT_FOR_COUNTING
                .iter()
                .any(|it| it.eq_ignore_ascii_case(key))
            {
                return refuse(NameError::TermNotForCounting);
            } else if !is_word(key) || value.is_some_and(|value| number(value).is_none()) {
                return refuse(NameError::BadTerm);
            } else {
                parsed.terms.push((key.to_owned(), value.and_then(number)));
            }
        }
        Ok(parsed)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().map(|(key, _)| key.as_str())
    }

    pub fn in_lower_case(mut self) -> Self {
        for (key, _) in &mut self.terms {
            key.make_ascii_lowercase();
        }
        self
    }

    /// Puts an alias in front of the terms.
    pub fn after(mut self, alias: &str) -> Self {
        self.terms.insert(0, (alias.to_owned(), None));
        self
    }

    /// Puts `name=` on an event that has no terms of its own, as in `cycles/name=c/`.
    pub fn rename(self, source: Source, text: &str) -> Result<Source, NameError> {
        let Some(encoding) = source.encodings().filter(|_| self.terms.is_empty()) else {
            return Err(NameError::TakesNoTerms(Quoted::new(text), source));
        };
        if self.given_name.is_none() {
            return Ok(source);
        }
        let named = Named::new(format!("{source}/{self}/"), encoding);
        Ok(Named {
            given_name: self.given_name,
            ..named
        }
        .intern())
    }

    /// The event that these terms make on `device`.
    pub fn resolve(&self, device: &Device, text: &str) -> Result<Named, NameError> {
        let (base, own) = self.recognise(device, text)?;
        if base.is_none() && own.is_empty() {
            return Err(NameError::NoTerms(Quoted::new(text)));
        }
        let (name, code) = base.map_or((None, None), |it| (Some(it.name), it.code));
        let alias = name.as_deref().filter(|_| code.is_none());
        let mut values: Vec<(String, u64)> = own.clone();
        if let Some(alias) = alias {
            values.extend(inherited(device, alias, &own, text)?);
        }
        let mut config = code.map_or([0; 4], |code| code.config);
        for (term, _) in &own {
            let format = device.format(term)?;
            config[format.word] &= !format.mask;
        }
        for (term, value) in &values {
            let format = device.format(term)?;
            config[format.word] |= format.spread(*value).ok_or_else(|| NameError::TooWide {
                name: Quoted::new(text),
                term: Quoted::new(term),
                largest: format.largest_value(),
            })?;
        }
        let mut encoding = Encoding::on(device.kind(), device.pmu_type, config);
        if device.is_core() && own.is_empty() {
            encoding.generic_twin = alias.and_then(generic_twin).map(|it| it as u64);
        }
        if let Some((name, code)) = name.as_ref().zip(code.filter(|code| code.is_generic())) {
            if !own.is_empty() {
                return Err(NameError::GenericWithTerms(Quoted::new(text), name.clone()));
            }
            encoding = code;
        }

        let own = own.into_iter().map(|(key, value)| (key, Some(value)));
        let terms = name
            .clone()
            .map(|name| (name, None))
            .into_iter()
            .chain(own)
            .collect();
        let given_name = self.given_name.clone();
        let canonical = Self { terms, given_name };
        let spelling = format!("{}/{canonical}/", device.name);
        Ok(Named {
            scale: alias.map_or(Ok(Scale::NONE), |alias| device.scale(alias))?,
            given_name: canonical.given_name,
            ..Named::new(spelling, vec![encoding])
        })
    }

    /// Sorts the words into at most one event and the values of terms, in the kernel's spelling.
    fn recognise(&self, device: &Device, text: &str) -> Result<(Option<Base>, Values), NameError> {
        let (mut base, mut values) = (None, Values::new());
        for (key, value) in &self.terms {
            let refuse = |refusal: fn(_, _) -> _| Err(refusal(Quoted::new(text), Quoted::new(key)));
            let (term, value) = if let Some(term) = device.term(key) {
                (term, value.unwrap_or(1))
            } else if let Some(found) = find_base(device, key) {
                if value.is_some_and(|value| value != 1) {
                    return refuse(NameError::AliasWithValue);
                } else if base.replace(found).is_some() {
                    return refuse(NameError::SecondAlias);
                }
                continue;
            } else if let (None, Some(code)) = (value, words::raw_digits(key).and_then(words::hex))
            {
                (CONFIG_WORDS[0].to_owned(), code)
            } else {
                let aliases = value.map_or_else(|| device.aliases(), |_| Vec::new());
                return Err(NameError::UnknownTerm {
                    name: Quoted::new(text),
                    term: Quoted::new(key),
                    nearest: words::nearest(key, aliases.into_iter().chain(device.terms())),
                });
            };
            // perf would OR the two values, which is never what was meant.
            if values.iter().any(|(earlier, _)| *earlier == term) {
                return refuse(NameError::RepeatedTerm);
            }
            values.push((term, value));
        }
        Ok((base, values))
    }
}

type Values = Vec<(String, u64)>;

/// The alias's values for the terms that the user left out.
fn inherited(device: &Device, alias: &str, own: &Values, text: &str) -> Result<Values, NameError> {
    let damaged = || device.unreadable(&format!("events/{alias}"));
    let mut values = Values::new();
    for (key, value) in device.definition(alias)?.split(',').map(split) {
        if NOT_FOR_COUNTING.contains(&key) {
            continue;
        }
        let term = device.term(key).ok_or_else(damaged)?;
        match value {
            _ if own.iter().any(|(given, _)| *given == term) => {}
            Some("?") => return Err(NameError::ValueNeeded(Quoted::new(text), term)),
            _ => values.push((term, value.map_or(Some(1), number).ok_or_else(damaged)?)),
        }
    }
    Ok(values)
}

fn find_base(device: &Device, name: &str) -> Option<Base> {
    if let Some(name) = find_alias(device, name) {
        return Some(Base { name, code: None });
    }
    let (name, code) = match fixed::parse(name) {
        Ok(Some(source @ (Source::Hardware(_) | Source::Cache(_)))) if device.is_core() => {
            let code = source.encodings()?[0];
            // Only the kernel of a hybrid CPU can be told which PMU a generic event is for.
            match device.is_only_core() {
                true => (source.to_string(), code),
                false => (source.to_string(), code.confined_to(device.pmu_type)),
            }
        }
        Ok(None) => vendor::on_device(name, device)?,
        _ => return None,
    };
    let code = Some(code);
    Some(Base { name, code })
}

/// A core's PMU also answers to the other names of a generic event, as in `cpu_atom/cycles/`.
fn find_alias(device: &Device, name: &str) -> Option<String> {
    device.alias(name).or_else(|| {
        let wanted = generic_twin(name).filter(|_| device.is_core())?;
        let mut aliases = device.aliases().into_iter();
        aliases.find(|alias| generic_twin(alias) == Some(wanted))
    })
}

fn generic_twin(alias: &str) -> Option<Hardware> {
    match (alias, source::find(alias)) {
        (_, Some(Source::Hardware(event))) => Some(event),
        // Arm's names.
        ("inst_retired", _) => Some(Hardware::Instructions),
        ("cpu_cycles", _) => Some(Hardware::Cycles),
        _ => None,
    }
}

fn split(item: &str) -> (&str, Option<&str>) {
    match item.split_once('=') {
        Some((key, value)) => (key.trim(), Some(value.trim())),
        None => (item.trim(), None),
    }
}

fn given_name(value: &str) -> Option<String> {
    let unquoted = value
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''));
    let name = unquoted.unwrap_or(value);
    let is_safe = match unquoted {
        Some(name) => words::is_plain(&name.replace([',', '*', '?', '[', ']', '!'], "_")),
        None => words::is_plain(name),
    };
    is_safe.then(|| name.to_owned())
}

impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.terms.iter().map(|(key, value)| match value {
            None => key.clone(),
            Some(value @ ..10) => format!("{key}={value}"),
            Some(value) => format!("{key}={value:#x}"),
        });
        let name = self
            .given_name
            .iter()
            .map(|name| match words::is_plain(name) {
                true => format!("name={name}"),
                false => format!("name='{name}'"),
            });
        f.write_str(&terms.chain(name).collect::<Vec<_>>().join(","))
    }
}
