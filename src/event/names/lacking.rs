//! Telling a name that this machine lacks from a typo.
//!
//! One list of events is used on many machines. So a name that may exist elsewhere stays in the list,
//! and is refused only if it has to be counted. A typo is refused at once.

use super::error::NameError;
use super::terms::Terms;
use super::tracepoint::Tracepoint;
use super::{fixed, vendor, words};
use crate::cpu::Sysfs;
use crate::event::encoding::Scope;
use crate::event::lacking::Lacking;
use crate::event::source::Source;
use crate::sys::Modifiers;

/// The kernel's aliases that do not have the form of a vendor's name, or look like a typo.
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

/// A placeholder for `name`, if another machine might not give `error`. `name` has no modifiers.
pub(super) fn source(
    name: &str,
    modifiers: Modifiers,
    error: &NameError,
    sysfs: Sysfs,
) -> Option<Source> {
    if error.is_of_tracefs() {
        let tracepoint = Tracepoint::of(name)?;
        let lacking = Lacking::new(tracepoint.spelling(), tracepoint.scope(), error);
        return Some(Source::Lacking(lacking));
    } else if !error.depends_on_the_machine() {
        return None;
    }
    let (spelling, is_on_core) = match name.split_once('/') {
        Some((head, terms)) => with_terms(head.trim(), terms.strip_suffix('/')?, sysfs)?,
        None => (without_terms(name)?, true),
    };
    let scope = match is_on_core || modifiers.effective() != Modifiers::NONE {
        true => Scope::AnyLevel,
        false => Scope::Unfiltered,
    };
    Some(Source::Lacking(Lacking::new(spelling, scope, error)))
}

fn without_terms(name: &str) -> Option<String> {
    let (first_word, _) = name.split_once(':').unwrap_or((name, ""));
    let is_vendors = first_word.contains(['_', '.']) || name.contains("::");
    if !words::is_plain(name) || is_typo(first_word) {
        None
    } else if is_alias(name) && first_word == name {
        Some(name.to_ascii_lowercase())
    } else {
        is_vendors.then(|| vendor::canonical(name))
    }
}

/// The canonical spelling, and whether `head` looks like the name of a core's PMU.
fn with_terms(head: &str, terms: &str, sysfs: Sysfs) -> Option<(String, bool)> {
    let (head, terms) = (head.to_ascii_lowercase(), Terms::parse(terms, terms).ok()?);
    let devices = sysfs
        .device(&head)
        .map_or_else(|| sysfs.family(&head), |it| vec![it]);
    let mut known = Vec::from_iter(devices.iter().flat_map(|device| device.terms()));
    known.extend(TERMS.iter().map(|term| term.to_string()));
    let terms = terms.in_lower_case();
    let is_wrong = |key: &str| is_typo(key) || words::is_typo_for(key, &known);
    let is_sound = words::is_pattern(&head) && !is_typo(&head) && !terms.keys().any(is_wrong);
    let is_on_core = head.starts_with("cpu") || head.starts_with("armv") || is_alias(&head);
    is_sound.then(|| (format!("{head}/{terms}/"), is_on_core))
}

pub(super) fn is_alias(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    ALIASES.contains(&word.as_str())
        || ALIAS_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        || word.ends_with(ALIAS_SUFFIX)
}

/// Whether `word` is a misspelling of a fixed name.
pub(super) fn is_typo(word: &str) -> bool {
    !is_alias(word)
        && !matches!(fixed::parse(word), Ok(Some(_)))
        && words::is_typo_for(word, &Vec::from_iter(fixed::names()))
}
