//! One name becomes one [`Event`].

use super::error::{MAX_NAME_BYTES, NameError, Quoted};
use super::modifiers::split_letters;
use super::terms::Terms;
use super::tracepoint::Tracepoint;
use super::{breakpoint, fixed, lacking, vendor, words};
use crate::cpu::{Device, Sysfs};
use crate::event::definition::Event;
use crate::event::source::{Named, Source};
use crate::sys::Modifiers;

/// As [`event`], but a name that only this machine lacks is kept. The builder refuses it
/// if it is not optional.
pub(super) fn event_of_any_machine(
    text: &str,
    of_group: Modifiers,
    sysfs: Sysfs,
) -> Result<Event, NameError> {
    let or_lacking = |error| {
        let (name, letters) = split_letters(text.trim());
        let modifiers = letters.map_or(Ok(of_group), |letters| of_group.and(letters, text));
        let known = modifiers.as_ref().copied().unwrap_or(Modifiers::NONE);
        let source = lacking::source(name, known, &error, sysfs).ok_or(error)?;
        modifiers?.apply(source, text)
    };
    within_limit(text, |text| {
        of_any_length(text, of_group, sysfs).or_else(or_lacking)
    })
}

/// Reads one name, whose own modifiers are added to those of its group.
pub(super) fn event(text: &str, of_group: Modifiers, sysfs: Sysfs) -> Result<Event, NameError> {
    within_limit(text, |text| of_any_length(text, of_group, sysfs))
}

/// The limit is on what the user writes. An event's canonical name spells out modifiers and numbers,
/// so it may be longer, and it has to parse too.
fn within_limit(
    text: &str,
    parse: impl FnOnce(&str) -> Result<Event, NameError>,
) -> Result<Event, NameError> {
    let text = text.trim();
    if text.len() <= MAX_NAME_BYTES {
        return parse(text);
    }
    let event = (text.len() <= 2 * MAX_NAME_BYTES).then(|| parse(text).ok());
    let canonical = event.flatten().filter(|event| event.to_string() == text);
    canonical.ok_or_else(|| NameError::TooLong(Quoted::new(text)))
}

fn of_any_length(text: &str, of_group: Modifiers, sysfs: Sysfs) -> Result<Event, NameError> {
    let (source, letters) = match (breakpoint::after_prefix(text), text.split_once('/')) {
        (Some(rest), _) => breakpoint::parse(rest, text)?,
        (None, Some((head, rest))) => {
            let unclosed = || NameError::UnclosedSlash(Quoted::new(text));
            let (terms, letters) = rest.split_once('/').ok_or_else(unclosed)?;
            let source = with_terms(head.trim(), Terms::parse(terms, text)?, text, sysfs)?;
            let letters = Some(letters.trim()).filter(|letters| !letters.is_empty());
            (source, letters.map(|it| it.strip_prefix(':').unwrap_or(it)))
        }
        (None, None) => without_terms(text, sysfs)?,
    };
    let modifiers = letters.map_or(Ok(of_group), |letters| of_group.and(letters.trim(), text))?;
    modifiers.apply(source, text)
}

/// The source, and the letters after it.
fn without_terms<'a>(text: &'a str, sysfs: Sysfs) -> Result<(Source, Option<&'a str>), NameError> {
    let (name, letters) = match text.split_once(':') {
        Some((name, letters)) => (name.trim_end(), Some(letters)),
        None => (text, None),
    };
    if let Some(source) = fixed::parse(name)? {
        return Ok((source, letters));
    }
    let devices = sysfs.devices();
    if let Some(source) = alias(name, Terms::default(), text, &devices)? {
        return Ok((source, letters));
    }
    let (whole_name, letters) = split_letters(text);
    let as_tracepoint = match Tracepoint::of(whole_name).map(|it| (it.resolve(), it.is_likely())) {
        Some((Ok(source), _)) => return Ok((source, letters)),
        Some((Err(error), true)) if !lacking::is_typo(name) && !lacking::is_alias(name) => {
            Some(error)
        }
        _ => None,
    };
    match vendor::resolve(whole_name, &devices)? {
        Some(source) => Ok((source, letters)),
        None => Err(as_tracepoint.unwrap_or_else(|| NameError::Unknown {
            name: Quoted::new(whole_name),
            nearest: nearest_name(name, &devices),
            vendor_names: vendor::obstacle_to(whole_name),
        })),
    }
}

fn nearest_name(unknown: &str, devices: &[Device]) -> String {
    let aliases = devices.iter().flat_map(Device::aliases);
    // Among a vendor's thousands of names, one would be near to any typo in a common name.
    let vendors = unknown.contains(['_', '.']).then(vendor::known_names);
    words::nearest(
        unknown,
        fixed::names()
            .chain(aliases)
            .chain(vendors.into_iter().flatten()),
    )
}

/// `head` is a PMU, a pattern of PMUs, or an event as in `mem-loads/ldlat=30/`.
fn with_terms(head: &str, terms: Terms, text: &str, sysfs: Sysfs) -> Result<Source, NameError> {
    if let Some(device) = sysfs.device(head) {
        return terms.resolve(&device, text).map(Named::intern);
    }
    if let Some(source) = fixed::parse(head)? {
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

/// Looks up an alias that has no PMU in front of it. The cores' PMUs take precedence.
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

/// Makes one event that is counted on each of the `devices` that knows the terms. If there are
/// several, `spell` makes its name from the canonical terms.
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
