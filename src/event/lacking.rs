//! Names that this machine does not know, but another may.
//!
//! A list is written once for many machines, so such a name stays in it, and is refused only if
//! it has to be counted. A slip of the pen is refused at once, as it would be absent everywhere.

use std::hash::{Hash, Hasher};

use super::error::NameError;
use super::modifiers::Modifiers;
use super::sysfs::{Sysfs, is_pattern};
use super::terms::Terms;
use super::{Scope, Source, nearest, parse, vendor};
use crate::error::{Cause, Error, ErrorKind};
use crate::sys::Interner;

/// The kernel's aliases that do not have the form of a vendor's name, or look like a slip.
#[rustfmt::skip]
const ALIASES: &[&str] = &[
    "slots", "mem-loads", "mem-loads-aux", "mem-stores", "cycles-t", "cycles-ct", "branch-brs",
    "tsc", "ptsc", "aperf", "mperf", "pperf", "irperf", "smi", "clockticks",
    "cpu_cycles", "bus_cycles", "cnt_cycles", "stall",
];
const ALIAS_PREFIXES: &[&str] = &["topdown-", "tx-", "el-", "energy-"];
const ALIAS_SUFFIX: &str = "-residency";

/// The kernel's terms that are one letter from another.
const TERMS: &[&str] = &["umask", "umask2", "cmask", "event", "eventid"];

/// Two are equal if their names are, however those were typed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lacking(&'static Record);

#[derive(Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
struct Record {
    spelling: String,
    scope: Scope,
    kind: ErrorKind,
    message: String,
}

impl Cause for &'static Record {
    fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Lacking {
    /// Why it cannot be counted.
    pub fn error(self) -> Error {
        Error::new(self.0)
    }

    pub(super) fn spelling(self) -> &'static str {
        &self.0.spelling
    }

    pub(super) const fn scope(self) -> Scope {
        self.0.scope
    }
}

impl PartialEq for Lacking {
    fn eq(&self, other: &Self) -> bool {
        self.spelling() == other.spelling()
    }
}

impl Eq for Lacking {}

impl Hash for Lacking {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.spelling().hash(state);
    }
}

/// What stands in for `name`, which has no modifiers, if `error` is down to the machine.
pub(super) fn source(
    name: &str,
    modifiers: Modifiers,
    error: &NameError,
    sysfs: Sysfs,
) -> Option<Source> {
    static RECORDS: Interner<Record> = Interner::new();
    if !error.depends_on_the_machine() {
        return None;
    }
    let (spelling, is_on_core) = match name.split_once('/') {
        Some((head, terms)) => with_terms(head.trim(), terms.strip_suffix('/')?, sysfs)?,
        None => (without_terms(name)?, true),
    };
    let scope = match is_on_core || modifiers.restricts() {
        true => Scope::AnyLevel,
        false => Scope::Unfiltered,
    };
    Some(Source::Lacking(Lacking(RECORDS.intern(Record {
        spelling,
        scope,
        kind: error.kind(),
        message: error.to_string(),
    }))))
}

fn without_terms(name: &str) -> Option<String> {
    let (first_word, _) = name.split_once(':').unwrap_or((name, ""));
    let is_vendors = first_word.contains(['_', '.']) || name.contains("::");
    if !parse::is_plain(name) || is_slip(first_word) {
        None
    } else if is_alias(name) && first_word == name {
        Some(name.to_ascii_lowercase())
    } else {
        is_vendors.then(|| vendor::canonical(name))
    }
}

/// The spelling, and whether the PMU is named as those of cores are.
fn with_terms(head: &str, terms: &str, sysfs: Sysfs) -> Option<(String, bool)> {
    let (head, terms) = (head.to_ascii_lowercase(), Terms::parse(terms, terms).ok()?);
    let devices = sysfs
        .device(&head)
        .map_or_else(|| sysfs.family(&head), |it| vec![it]);
    let mut known = Vec::from_iter(devices.iter().flat_map(|device| device.terms()));
    known.extend(TERMS.iter().map(|term| term.to_string()));
    let terms = terms.in_lower_case();
    let is_wrong = |key: &str| is_slip(key) || nearest::is_slip_for(key, &known);
    let is_sound = is_pattern(&head) && !is_slip(&head) && !terms.keys().any(is_wrong);
    let is_on_core = head.starts_with("cpu") || head.starts_with("armv") || is_alias(&head);
    is_sound.then(|| (format!("{head}/{terms}/"), is_on_core))
}

fn is_alias(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    ALIASES.contains(&word.as_str())
        || ALIAS_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        || word.ends_with(ALIAS_SUFFIX)
}

/// Whether a generic name was meant.
fn is_slip(word: &str) -> bool {
    !is_alias(word)
        && !matches!(parse::fixed(word), Ok(Some(_)))
        && nearest::is_slip_for(word, &Vec::from_iter(nearest::fixed_names()))
}
