//! measureme's `.mm_profdata`, which rustc's `-Zself-profile` writes, as a timeline.
//!
//! The format is read here because analyzeme trusts a file: on damage it panics, prints or recurses
//! without end. The tests compare the two readers.

mod import;
mod metadata;
mod streams;
mod strings;
mod titles;

pub(super) use import::Import;
