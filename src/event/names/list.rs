//! Lists of events, from whatever form the caller has them in, and the commas and braces of their text.

use std::str::FromStr;

use super::error::{MAX_EVENTS, NameError, Quoted};
use super::modifiers::split_letters;
use super::{breakpoint, parse};
use crate::cpu::Sysfs;
use crate::error::{Error, Result};
use crate::event::definition::Event;
use crate::sys::Modifiers;
use sealed::{List, Sealed};

/// One event or several: an [`Event`], a string in the syntax of `perf stat -e` (`"a,{b,c}"`), or a
/// slice, array or `Vec` of either, owned or borrowed.
///
/// A list holds 1 to 1,024 events, in the order given. This trait is sealed.
#[diagnostic::on_unimplemented(
    note = "pass an `Event`, a string such as \"instructions,cycles\", or a slice of either"
)]
pub trait IntoEvents: Sealed {}

pub(crate) fn collect(events: impl IntoEvents) -> Result<Vec<Event>> {
    Ok(collect_grouped(events)?
        .into_iter()
        .map(|(event, _)| event)
        .collect())
}

/// Each event with the `{...}` group that it was written in.
pub(crate) fn collect_grouped(events: impl IntoEvents) -> Result<Vec<(Event, Option<Braces>)>> {
    let mut list = List(EventList::default());
    events.append_to(&mut list)?;
    match list.0.events.is_empty() {
        true => Err(Error::new(NameError::Empty)),
        false => Ok(list.0.events),
    }
}

mod sealed {
    use super::{EventList, Result};

    pub struct List(pub(super) EventList);

    pub trait Sealed {
        fn append_to(&self, list: &mut List) -> Result<()>;
    }
}

impl IntoEvents for Event {}
impl Sealed for Event {
    fn append_to(&self, list: &mut List) -> Result<()> {
        list.0.push(*self, None).map_err(Error::new)
    }
}

impl IntoEvents for str {}
impl Sealed for str {
    fn append_to(&self, list: &mut List) -> Result<()> {
        list.0.parse(self, Sysfs::system()).map_err(Error::new)
    }
}

impl IntoEvents for String {}
impl Sealed for String {
    fn append_to(&self, list: &mut List) -> Result<()> {
        self.as_str().append_to(list)
    }
}

impl<T: IntoEvents> IntoEvents for [T] {}
impl<T: IntoEvents> Sealed for [T] {
    fn append_to(&self, list: &mut List) -> Result<()> {
        self.iter().try_for_each(|item| item.append_to(list))
    }
}

impl<T: IntoEvents, const N: usize> IntoEvents for [T; N] {}
impl<T: IntoEvents, const N: usize> Sealed for [T; N] {
    fn append_to(&self, list: &mut List) -> Result<()> {
        self.as_slice().append_to(list)
    }
}

impl<T: IntoEvents> IntoEvents for Vec<T> {}
impl<T: IntoEvents> Sealed for Vec<T> {
    fn append_to(&self, list: &mut List) -> Result<()> {
        self.as_slice().append_to(list)
    }
}

impl<T: IntoEvents + ?Sized> IntoEvents for &T {}
impl<T: IntoEvents + ?Sized> Sealed for &T {
    fn append_to(&self, list: &mut List) -> Result<()> {
        T::append_to(self, list)
    }
}

/// One `{...}` of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Braces {
    pub number: u16,
    /// Whether its events may be counted apart if they do not fit together.
    pub is_weak: bool,
}

/// The events of a list so far, each with its group.
#[derive(Default)]
pub(super) struct EventList {
    pub events: Vec<(Event, Option<Braces>)>,
    groups: u16,
}

impl EventList {
    pub fn push(&mut self, event: Event, group: Option<Braces>) -> Result<(), NameError> {
        if self.events.len() == MAX_EVENTS {
            return Err(NameError::TooMany);
        }
        self.events.push((event, group));
        Ok(())
    }

    pub fn parse(&mut self, list: &str, sysfs: Sysfs) -> Result<(), NameError> {
        for item in items(list) {
            let item = item?;
            match item.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
                Some((members, after)) => self.group(members, after.trim(), item, sysfs)?,
                None => self.push(member(item, item, Modifiers::NONE, sysfs)?, None)?,
            }
        }
        Ok(())
    }

    fn group(
        &mut self,
        members: &str,
        after: &str,
        text: &str,
        sysfs: Sysfs,
    ) -> Result<(), NameError> {
        let mut modifiers = match after.strip_prefix(':') {
            Some(letters) => Modifiers::NONE.and(letters.trim(), text)?,
            None if after.is_empty() => Modifiers::NONE,
            None => return Err(NameError::BadGroup(Quoted::new(text))),
        };
        let has_w = |name| split_letters(name).1.is_some_and(|it| it.contains('W'));
        let braces = Braces {
            number: self.groups,
            is_weak: modifiers.has(Modifiers::WEAK) || items(members).flatten().any(has_w),
        };
        for (position, name) in items(members).enumerate() {
            let name = name?;
            let event = member(name, text, modifiers, sysfs)?;
            if position > 0 && event.modifiers.has(Modifiers::OF_LEADER) {
                return Err(NameError::NotTheLeader(Quoted::new(name)));
            }
            self.push(event, Some(braces))?;
            modifiers = modifiers.without(Modifiers::OF_LEADER);
        }
        // No group is empty, so the limit on events bounds this.
        self.groups += 1;
        Ok(())
    }
}

fn member(name: &str, text: &str, modifiers: Modifiers, sysfs: Sysfs) -> Result<Event, NameError> {
    match name.contains(['{', '}']) {
        true => Err(NameError::BadGroup(Quoted::new(text))),
        false => parse::event_of_any_machine(name, modifiers, sysfs),
    }
}

impl FromStr for Event {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.contains(['{', '}']) || items(text).nth(1).is_some() {
            return Err(Error::new(NameError::NotOneEvent(Quoted::new(text.trim()))));
        }
        parse::event(text, Modifiers::NONE, Sysfs::system()).map_err(Error::new)
    }
}

/// Splits at the commas that are outside slashes and braces.
fn items(list: &str) -> impl Iterator<Item = Result<&str, NameError>> {
    let (mut in_slashes, mut in_braces) = (false, false);
    let (mut name_start, mut at) = (0, 0);
    let parts = list.split(move |character: char| {
        let name = &list[name_start..at];
        at += character.len_utf8();
        if matches!(character, ',' | '{' | '/') {
            name_start = at;
        }
        match character {
            // The slash before a breakpoint's length is never closed.
            '/' if !in_slashes && breakpoint::after_prefix(name).is_some() => {}
            '/' => in_slashes = !in_slashes,
            '{' => in_braces = true,
            '}' => in_braces = false,
            _ => {}
        }
        character == ',' && !in_slashes && !in_braces
    });
    parts.zip(1..).map(move |(item, position)| {
        match item.trim().is_empty() && item.len() < list.len() {
            true => Err(NameError::EmptyItem {
                list: Quoted::new(list),
                position,
            }),
            false => Ok(item.trim()),
        }
    })
}
