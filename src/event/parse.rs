//! One name becomes one [`Event`].

use std::str::FromStr;

use super::cache::CacheEvent;
use super::error::{NameError, Quoted};
use super::modifiers::Modifiers;
use super::named::Named;
use super::sysfs::{Device, Sysfs};
use super::terms::Terms;
use super::{Event, MAX_NAME_BYTES, Source, generic, lacking, nearest, syntax, vendor};
use crate::error::Error;

impl FromStr for Event {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if syntax::is_list(text) {
            return Err(Error::new(NameError::NotOneEvent(Quoted::new(text.trim()))));
        }
        event(text, Modifiers::default(), Sysfs::system()).map_err(Error::new)
    }
}

/// As [`event`], but a name that only this machine lacks is kept, for the builder to judge.
pub(super) fn event_of_any_machine(
    text: &str,
    of_group: Modifiers,
    sysfs: Sysfs,
) -> Result<Event, NameError> {
    event(text, of_group, sysfs).or_else(|error| {
        let (name, letters) = split_letters(text.trim());
        let modifiers = letters.map_or(Ok(of_group), |letters| of_group.and(letters, text));
        let known = modifiers.as_ref().copied().unwrap_or_default();
        let source = lacking::source(name, known, &error, sysfs).ok_or(error)?;
        modifiers?.apply(source, text)
    })
}

/// A name that has not been looked up, and its modifiers.
pub(super) fn split_letters(text: &str) -> (&str, Option<&str>) {
    if let Some(slash) = text.rfind('/') {
        let (name, letters) = text.split_at(slash + 1);
        let letters = Some(letters.trim()).filter(|letters| !letters.is_empty());
        return (
            name,
            letters.map(|it| it.strip_prefix(':').unwrap_or(it).trim()),
        );
    }
    // libpfm4's names have colons of their own.
    match text.rsplit_once(':') {
        Some((name, last)) if Modifiers::are_letters(last.trim()) => {
            (name.trim_end(), Some(last.trim()))
        }
        _ => (text, None),
    }
}

/// Reads one name, whose own modifiers are added to those of its group.
fn event(text: &str, of_group: Modifiers, sysfs: Sysfs) -> Result<Event, NameError> {
    let text = text.trim();
    if text.len() > MAX_NAME_BYTES {
        return Err(NameError::TooLong(Quoted::new(text)));
    }
    let (source, letters) = match text.split_once('/') {
        Some((head, rest)) => {
            let unclosed = || NameError::UnclosedSlash(Quoted::new(text));
            let (terms, letters) = rest.split_once('/').ok_or_else(unclosed)?;
            let source = with_terms(head.trim(), Terms::parse(terms, text)?, text, sysfs)?;
            let letters = Some(letters.trim()).filter(|letters| !letters.is_empty());
            (source, letters.map(|it| it.strip_prefix(':').unwrap_or(it)))
        }
        None => without_terms(text, sysfs)?,
    };
    let modifiers = letters.map_or(Ok(of_group), |letters| of_group.and(letters.trim(), text))?;
    let event = modifiers.apply(source, text)?;
    // The canonical name may be the longer one, and it has to parse too.
    if matches!(source, Source::Named(_)) && event.to_string().len() > MAX_NAME_BYTES {
        return Err(NameError::TooLong(Quoted::new(text)));
    }
    Ok(event)
}

/// The source, and the letters after it.
fn without_terms<'a>(text: &'a str, sysfs: Sysfs) -> Result<(Source, Option<&'a str>), NameError> {
    let (name, letters) = match text.split_once(':') {
        Some((name, letters)) => (name.trim_end(), Some(letters)),
        None => (text, None),
    };
    if let Some(source) = fixed(name)? {
        return Ok((source, letters));
    }
    let devices = sysfs.devices();
    if let Some(source) = alias(name, Terms::default(), text, &devices)? {
        return Ok((source, letters));
    }
    let (whole_name, letters) = split_letters(text);
    match vendor::resolve(whole_name, &devices)? {
        Some(source) => Ok((source, letters)),
        None => Err(NameError::Unknown {
            name: Quoted::new(whole_name),
            nearest: nearest::name(name, &devices),
            vendor_names: vendor::obstacle_to(whole_name),
        }),
    }
}

/// `head` is a PMU, a pattern of PMUs, or an event as in `mem-loads/ldlat=30/`.
fn with_terms(head: &str, terms: Terms, text: &str, sysfs: Sysfs) -> Result<Source, NameError> {
    if let Some(device) = sysfs.device(head) {
        return terms.resolve(&device, text).map(Named::intern);
    }
    if let Some(source) = fixed(head)? {
        return terms.rename(source, text);
    }
    let devices = sysfs.devices();
    if let Some(source) = alias(head, terms.clone(), text, &devices)? {
        return Ok(source);
    }
    let spell = |inside: &str| format!("{}/{inside}/", head.to_ascii_lowercase());
    if let Some(source) = on_each(&cores_if_any(sysfs.family(head)), &terms, text, spell)? {
        return Ok(source);
    }
    if let Some(source) = vendor::resolve(head, &devices)? {
        return terms.rename(source, text);
    }
    let name = Quoted::new(text);
    let cores: Vec<Device> = devices.iter().filter(|it| it.is_core()).cloned().collect();
    Err(match (head.starts_with("cpu"), cores.is_empty()) {
        (true, true) => NameError::NoCorePmu(name),
        (true, false) => NameError::UnknownPmu(name, names_of(&cores)),
        (false, _) => NameError::UnknownPmu(name, names_of(&devices)),
    })
}

fn names_of(devices: &[Device]) -> String {
    const SHOWN: usize = 12;
    let names = devices
        .iter()
        .take(SHOWN)
        .map(|it| format!("`{}`", it.name));
    let more = (devices.len() > SHOWN).then(|| "and more".to_owned());
    let none = devices.is_empty().then(|| "none".to_owned());
    names.chain(more).chain(none).collect::<Vec<_>>().join(", ")
}

/// An alias with no PMU in front. The cores' PMUs go before the others.
fn alias(
    name: &str,
    terms: Terms,
    text: &str,
    devices: &[Device],
) -> Result<Option<Source>, NameError> {
    let owners = devices.iter().filter(|device| device.alias(name).is_some());
    let owners = cores_if_any(owners.cloned());
    if (owners.iter()).any(|it| !it.is_core() && it.stem() != owners[0].stem()) {
        return Err(NameError::SeveralPmus(Quoted::new(name), names_of(&owners)));
    }
    // `cpu_core/alias/` becomes `alias`, and `cpu_core/alias,terms/` becomes `alias/terms/`.
    let spell = |inside: &str| match inside.split_once(',') {
        Some((alias, terms)) => format!("{alias}/{terms}/"),
        None => inside.to_owned(),
    };
    on_each(&owners, &terms.after(name), text, spell)
}

fn cores_if_any(devices: impl IntoIterator<Item = Device>) -> Vec<Device> {
    let (cores, others): (Vec<_>, Vec<_>) = devices.into_iter().partition(Device::is_core);
    if cores.is_empty() { others } else { cores }
}

/// One event over all the `devices` that know the terms. If those are several, `spell` makes its
/// name from the canonical terms.
fn on_each(
    devices: &[Device],
    terms: &Terms,
    text: &str,
    spell: impl FnOnce(&str) -> String,
) -> Result<Option<Source>, NameError> {
    let (mut found, mut unknown) = (Vec::new(), None);
    for device in devices {
        match terms.resolve(device, text) {
            Ok(named) => found.push(named),
            Err(error @ NameError::UnknownTerm { .. }) => _ = unknown.get_or_insert(error),
            Err(error) => return Err(error),
        }
    }
    let mut found = found.into_iter();
    let Some(mut named) = found.next() else {
        return unknown.map_or(Ok(None), Err);
    };
    for other in found {
        if (&other.scale, other.scope) != (&named.scale, named.scope) {
            return Err(NameError::SeveralPmus(Quoted::new(text), names_of(devices)));
        }
        named.encodings.extend(other.encodings);
    }
    if named.encodings.len() > 1 {
        named.spelling = spell(named.spelling.split('/').nth(1).unwrap_or_default());
    }
    Ok(Some(named.intern()))
}

/// The names that mean the same on every machine.
pub(super) fn fixed(name: &str) -> Result<Option<Source>, NameError> {
    if name.is_empty() {
        return Err(NameError::Empty);
    }
    // First, because `branches` and `branch-misses` would also pass for cache events.
    if let Some(source) = generic::find(name) {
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

/// The digits of a name that is meant as a raw code, be they valid or not.
pub(super) fn raw_digits(name: &str) -> Option<&str> {
    let after_r = name.strip_prefix(['r', 'R']);
    let code = after_r.unwrap_or(name);
    let after_0x = code.strip_prefix("0x").or_else(|| code.strip_prefix("0X"));
    after_0x.or(after_r.filter(|code| {
        code.starts_with(|c: char| c.is_ascii_digit())
            || code.bytes().all(|b| b.is_ascii_hexdigit())
    }))
}

pub(super) fn hex(digits: &str) -> Option<u64> {
    // `from_str_radix` alone would take a sign.
    let plain = digits.len() <= 16 && digits.bytes().all(|b| b.is_ascii_hexdigit());
    u64::from_str_radix(digits, 16).ok().filter(|_| plain)
}

/// Whether this is safe to print, and has nothing that would end a term or a list item.
pub(super) fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.:=".contains(c))
}
