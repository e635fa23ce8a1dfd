//! A read as one indirect call. It goes straight to the assembly if only registers have to be read,
//! and to Rust otherwise.

use std::any::Any;
use std::mem;
use std::rc::Rc;

#[cfg(not(has_user_reads))]
use super::absent::Registers;
use super::epoch::{Epoch, Gap};
#[cfg(has_user_reads)]
use super::registers::Registers;
use super::snapshot::{Entries, ReadAll, ReadFirst, Snapshot, Stamp};

/// Something that readers read.
pub(crate) trait Source {
    /// The registers, if reading them is all that the other two methods would do.
    fn registers_alone(&self) -> Option<&Registers>;

    fn read_first(&self) -> Stamp;

    fn read_all<Tag>(&self, tag: &'static Tag) -> Snapshot<Tag>;
}

/// A [`Source`] and the way to read it, chosen once.
pub(crate) struct Routine<S, Tag: 'static> {
    entries: Entries<Tag>,
    /// Unlike a `Box`, it can be moved without invalidating `entries.context`.
    source: Rc<S>,
}

impl<S: Source, Tag> Routine<S, Tag> {
    pub fn new(source: S) -> Self {
        let source = Rc::new(source);
        let entries = match source.registers_alone().map(Registers::entries) {
            Some(Entries {
                first,
                all,
                context,
            }) => {
                // SAFETY: the routine only copies the tag, and `Snapshot` has one layout for all tags.
                let all = unsafe { mem::transmute::<ReadAll<()>, ReadAll<Tag>>(all) };
                Entries {
                    first,
                    all,
                    context,
                }
            }
            None => Entries {
                first: first_of::<S>,
                all: all_of::<S, Tag>,
                context: Rc::as_ptr(&source).cast(),
            },
        };
        Self { entries, source }
    }

    pub fn source(&self) -> &S {
        &self.source
    }

    pub fn first_read(&self) -> FirstRead
    where
        S: 'static,
    {
        FirstRead {
            first: self.entries.first,
            context: self.entries.context,
            _source: self.source.clone(),
        }
    }

    #[inline(always)]
    pub fn read_first(&self) -> Stamp {
        // SAFETY: the context belongs to the function and lives in `source`. The `Rc` keeps `self`
        // on the thread whose registers are read.
        unsafe { (self.entries.first)(self.entries.context) }
    }

    #[inline(always)]
    pub fn read_all(&self, tag: &'static Tag) -> Snapshot<Tag> {
        // SAFETY: as in `read_first`.
        unsafe { (self.entries.all)(self.entries.context, tag) }
    }
}

/// [`Routine::read_first`] on its own, without the source's type, so that a caller needs no branch
/// on the kind of reader.
pub(crate) struct FirstRead {
    first: ReadFirst,
    context: *const (),
    _source: Rc<dyn Any>,
}

impl FirstRead {
    pub fn absent() -> Self {
        extern "C" fn absent(_: *const ()) -> Stamp {
            Stamp {
                value: 0,
                epoch: Epoch::FORKED.failed(Gap::Absent),
            }
        }
        Self {
            first: absent,
            context: std::ptr::null(),
            _source: Rc::new(()),
        }
    }

    #[inline(always)]
    pub fn read(&self) -> Stamp {
        // SAFETY: as in `Routine::read_first`.
        unsafe { (self.first)(self.context) }
    }
}

/// # Safety
/// `source` must point to a live `S`.
unsafe extern "C" fn first_of<S: Source>(source: *const ()) -> Stamp {
    // SAFETY: the caller's promise.
    unsafe { &*source.cast::<S>() }.read_first()
}

/// # Safety
/// `source` must point to a live `S`.
unsafe extern "C" fn all_of<S: Source, Tag>(source: *const (), tag: &'static Tag) -> Snapshot<Tag> {
    // SAFETY: the caller's promise.
    unsafe { &*source.cast::<S>() }.read_all(tag)
}
