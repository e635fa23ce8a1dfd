//! Stand-in for builds that have no translator.

use std::marker::PhantomData;

use super::types::{CannotTranslate, Request, Totals};
use crate::sys::missing::Missing;
use crate::sys::os::Errno;
use crate::translate::weights::Weights;

pub(crate) struct Translation(PhantomData<*const ()>);

impl Translation {
    pub fn begin(_: Request) -> Self {
        Self(PhantomData)
    }
}

pub(crate) struct Suspension(PhantomData<*const ()>);

impl Suspension {
    pub fn begin() -> Self {
        Self(PhantomData)
    }
}

pub(crate) struct Attribution(PhantomData<*const ()>);

impl Attribution {
    pub fn begin(_: Request, _: Option<&'static [u64]>) -> Self {
        Self(PhantomData)
    }

    pub fn executions(&self) -> Result<Executions, Missing> {
        Err(Missing::NotTranslating)
    }
}

pub(crate) enum Executions {}

impl Executions {
    pub fn totals(&self) -> Weights {
        match *self {}
    }

    pub fn forget_incidents(&mut self) {}

    pub fn add(&mut self, _: &Self) -> Result<(), Errno> {
        match *self {}
    }
}

pub(crate) fn totals(_: Request) -> Result<Totals, Missing> {
    Err(Missing::NotTranslating)
}

pub(crate) fn check() -> Result<(), CannotTranslate> {
    Err(match cfg!(linux_x86_64) {
        true => CannotTranslate::FeatureOff,
        false => CannotTranslate::Platform,
    })
}
