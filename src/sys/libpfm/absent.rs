//! Stands in for libpfm4 in a build that cannot load it.

use super::types::{EncodeFailure, Unavailable, VendorCode, VendorEvent};

pub(crate) enum Library {}

pub(crate) fn library() -> Result<&'static Library, &'static Unavailable> {
    Err(&Unavailable::Build)
}

impl Library {
    pub fn encode(&self, _name: &str) -> Result<VendorCode, EncodeFailure> {
        match *self {}
    }

    pub fn core_tables(&self) -> Vec<String> {
        match *self {}
    }

    pub fn events(&self) -> Vec<VendorEvent> {
        match *self {}
    }
}
