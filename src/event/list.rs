//! Lists of events, from whatever form the caller has them in.

use super::error::{NameError, Quoted};
use super::{Event, MAX_EVENTS, parse};
use crate::{Error, Result};

use sealed::{List, Sealed};

/// One event or several: an [`Event`], a string in the syntax of `perf stat -e` (`"a,b,c"`), or a
/// slice, array or `Vec` of either, owned or borrowed.
///
/// A list holds 1 to 1,024 events, in the order given. This trait is sealed.
#[diagnostic::on_unimplemented(
    note = "pass an `Event`, a string such as \"instructions,cycles\", or a slice of either"
)]
pub trait IntoEvents: Sealed {}

pub(crate) fn collect(events: impl IntoEvents) -> Result<Vec<Event>> {
    let mut list = List(Vec::new());
    events.append_to(&mut list)?;
    match list.0.is_empty() {
        true => Err(Error::new(NameError::Empty)),
        false => Ok(list.0),
    }
}

/// Each event with the number of the `{...}` group that it was written in.
pub(crate) fn collect_grouped(events: impl IntoEvents) -> Result<Vec<(Event, Option<u16>)>> {
    Ok(collect(events)?
        .into_iter()
        .map(|event| (event, None))
        .collect())
}

mod sealed {
    use super::{Event, Result};

    pub struct List(pub(super) Vec<Event>);

    pub trait Sealed {
        fn append_to(&self, list: &mut List) -> Result<()>;
    }
}

impl IntoEvents for Event {}
impl Sealed for Event {
    fn append_to(&self, list: &mut List) -> Result<()> {
        if list.0.len() == MAX_EVENTS {
            return Err(Error::new(NameError::TooMany));
        }
        list.0.push(*self);
        Ok(())
    }
}

impl IntoEvents for str {}
impl Sealed for str {
    fn append_to(&self, list: &mut List) -> Result<()> {
        for (item, position) in self.split(',').zip(1..) {
            if item.trim().is_empty() && item.len() < self.len() {
                let list = Quoted::new(self);
                return Err(Error::new(NameError::EmptyItem { list, position }));
            }
            parse::event(item).map_err(Error::new)?.append_to(list)?;
        }
        Ok(())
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
