//! Stand-in for platforms that have no translator.

use std::io;
use std::process::{Command, ExitStatus};

use super::types::{ClockOptions, Clocked, CommandRefusal, TranslationOptions};
use crate::event::{Event, Quantity};
use crate::functions::Functions;

/// It cannot be made here.
pub enum CommandTranslator {}

/// It cannot be made here.
pub enum Translated {}

#[expect(missing_docs, reason = "the real ones have them")]
impl CommandTranslator {
    pub fn new(_: &mut Command, _: &[Event], _: TranslationOptions) -> io::Result<Self> {
        Err(CommandRefusal::Platform.into())
    }

    pub(super) fn run_clocked(
        _: &mut Command,
        _: Quantity,
        _: ClockOptions,
        _: &mut dyn FnMut(u32),
    ) -> io::Result<(ExitStatus, Clocked)> {
        Err(CommandRefusal::Platform.into())
    }

    pub fn run(
        &self,
        _: &mut Command,
        _: &mut dyn FnMut(u32),
    ) -> io::Result<(ExitStatus, Translated)> {
        match *self {}
    }
}

#[expect(missing_docs, reason = "the real ones have them")]
impl Translated {
    pub fn gaps(&self) -> &[String] {
        match *self {}
    }

    pub fn left_threads_running(&self) -> bool {
        match *self {}
    }

    pub(crate) fn fixed_cpu(&self) -> Option<&'static str> {
        match *self {}
    }

    pub(crate) fn traces_calls(&self) -> bool {
        match *self {}
    }

    pub(crate) fn total(&self, _: Quantity) -> u64 {
        match *self {}
    }

    pub(crate) fn functions(&self, _: Quantity) -> Option<Functions> {
        match *self {}
    }
}
