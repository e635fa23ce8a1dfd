//! measureme's `.mm_profdata`, which rustc's `-Zself-profile` writes, as a timeline.
//!
//! analyzeme decodes it, but trusts it: on damage it panics, prints or recurses without end. So
//! everything that it will touch is checked first.

mod import;
mod metadata;
mod streams;
mod strings;
mod titles;

pub(super) use import::Import;
