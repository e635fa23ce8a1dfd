//! What the `tracing` layer needs beyond the public API.

use super::label::{Argument, Label};
use super::pause;
use super::profiler::{Profiler, Span};
use crate::profile::format::tag;

/// Does what [`Profiler::label`] does.
pub(crate) type Labeller<'a> = &'a dyn Fn(&str) -> Label;

impl Profiler {
    /// Does `work`, which may lock and allocate, without counting it in any open span.
    pub(crate) fn uncounted_labelling(&self, work: &mut dyn FnMut(Labeller<'_>)) {
        pause::outside_spans(&mut || work(&|text| self.intern(text)));
    }

    /// Opens a span whose argument can be [replaced](Span::replace_argument) until half a buffer of
    /// further records is written.
    pub(crate) fn amendable_span(&self, label: Label, argument: Argument) -> Span {
        if let Some(recorder) = self.recorder() {
            recorder.buffer.hold();
        }
        self.span_with(label, argument)
    }
}

impl Span {
    /// Does nothing if the span's beginning is in the file already.
    pub(crate) fn replace_argument(&self, old: Argument, new: Argument) {
        let Some((recorder, offset)) = &self.0 else {
            return;
        };
        recorder.buffer.amend(*offset, |tag, bits| {
            // Offsets wrap, so a very old span's could be another record's.
            if (*tag & tag::MASK, *bits) == (old.kind, old.bits) {
                (*tag, *bits) = (*tag & !tag::MASK | new.kind, new.bits);
            }
        });
    }
}
