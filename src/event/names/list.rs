//! Lists of events, from whatever form the caller has them in.

use super::error::NameError;
use super::syntax::{Braces, Listed};
use crate::cpu::Sysfs;
use crate::error::{Error, Result};
use crate::event::definition::Event;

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
    let mut list = List(Listed::default());
    events.append_to(&mut list)?;
    match list.0.events.is_empty() {
        true => Err(Error::new(NameError::Empty)),
        false => Ok(list.0.events),
    }
}

mod sealed {
    use super::{Listed, Result};

    pub struct List(pub(super) Listed);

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
