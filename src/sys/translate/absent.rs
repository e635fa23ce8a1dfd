//! Stand-in for builds that have no translator.

use std::marker::PhantomData;

use super::{Obstacle, Request, Stop, Totals};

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

pub(crate) fn totals(_: Request) -> Result<Totals, Stop> {
    Err(Stop::NotTranslating)
}

pub(crate) fn check() -> Result<(), Obstacle> {
    Err(match cfg!(linux_x86_64) {
        true => Obstacle::FeatureOff,
        false => Obstacle::Platform,
    })
}
