//! Stands in for libpfm4 in a build that cannot load it.

// The types are shared with the build that makes values of them.
#![allow(dead_code)]

#[path = "libpfm_types.rs"]
mod types;

pub(crate) use types::{Code, Failure, Unavailable, VendorEvent};

pub(crate) enum Library {}

pub(crate) fn library() -> Result<&'static Library, &'static Unavailable> {
    Err(if cfg!(has_perf) {
        &Unavailable::Feature
    } else {
        &Unavailable::Platform
    })
}

impl Library {
    pub fn encode(&self, _name: &str) -> Result<Code, Failure> {
        match *self {}
    }

    pub fn core_tables(&self) -> Vec<String> {
        match *self {}
    }

    pub fn events(&self) -> Vec<VendorEvent> {
        match *self {}
    }
}
