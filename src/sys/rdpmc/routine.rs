//! A read as one indirect call. It goes straight to the assembly if only registers have to be read,
//! and to Rust otherwise.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

#[cfg(not(has_user_reads))]
use super::absent::PmuRegisters;
#[cfg(has_user_reads)]
use super::registers::PmuRegisters;
use super::snapshot::{ReadEntryPoints, Snapshot, Stamp};
use super::split::{Context, EpochSlots, SplitStamp};

/// Something that readers read.
pub(crate) trait Readable {
    /// The registers, if reading them is all that the other two methods would do.
    fn registers_alone(&self) -> Option<&PmuRegisters>;

    fn read_first(&self) -> Stamp;

    fn read_all<Tag>(&self, tag: &'static Tag) -> Snapshot<Tag>;
}

/// A [`Readable`] and the way to read it, chosen once. The entries come first, so that a split read
/// need not work out their address.
#[repr(C)]
pub(crate) struct Routine<S, Tag: 'static> {
    pub(super) entries: ReadEntryPoints<Tag>,
    /// Unlike a `Box`, it can be moved without invalidating `entries.context`.
    tagged: Rc<Tagged<S, Tag>>,
    /// With a cell here, the compiler loads the entries anew for each read. Otherwise it would save
    /// and restore two registers to keep them.
    _reloaded: Cell<()>,
}

#[repr(C)]
struct Tagged<S, Tag: 'static> {
    _slots: EpochSlots,
    tag: &'static Tag,
    source: S,
}

impl<S: Readable, Tag> Routine<S, Tag> {
    /// Every snapshot will have this `tag`.
    pub fn new(source: S, tag: &'static Tag) -> Self {
        let tagged = Rc::new(Tagged {
            _slots: EpochSlots::new(),
            tag,
            source,
        });
        let entries = match tagged.source.registers_alone() {
            Some(registers) => registers.entries(tag),
            None => ReadEntryPoints {
                first: Tagged::<S, Tag>::read_first,
                split: SplitStamp::entry::<Tagged<S, Tag>>(),
                all: all_of::<S, Tag>,
                context: Rc::as_ptr(&tagged).cast(),
            },
        };
        Self {
            entries,
            tagged,
            _reloaded: Cell::new(()),
        }
    }

    pub fn source(&self) -> &S {
        &self.tagged.source
    }

    /// Keeps the context of the entries alive.
    pub(super) fn share(&self) -> Rc<dyn Any>
    where
        S: 'static,
    {
        self.tagged.clone()
    }

    #[inline(always)]
    pub fn read_first(&self) -> Stamp {
        // SAFETY: the context belongs to the function and lives in `tagged`. The `Rc` keeps `self`
        // on the thread whose registers are read.
        unsafe { (self.entries.first)(self.entries.context) }
    }

    #[inline(always)]
    pub fn read_split(&self) -> SplitStamp {
        // SAFETY: as in `read_first`.
        unsafe { SplitStamp::read(&self.entries) }
    }

    #[inline(always)]
    pub fn read_all(&self) -> Snapshot<Tag> {
        // SAFETY: as in `read_first`.
        unsafe { (self.entries.all)(self.entries.context) }
    }
}

// SAFETY: the struct is `repr(C)`, and starts with the slots.
unsafe impl<S: Readable, Tag> Context for Tagged<S, Tag> {
    unsafe extern "C" fn read_first(context: *const ()) -> Stamp {
        // SAFETY: the caller's promise.
        unsafe { &*context.cast::<Self>() }.source.read_first()
    }
}

/// # Safety
/// `context` must point to a live `Tagged<S, Tag>`.
unsafe extern "C" fn all_of<S: Readable, Tag>(context: *const ()) -> Snapshot<Tag> {
    // SAFETY: the caller's promise.
    let tagged = unsafe { &*context.cast::<Tagged<S, Tag>>() };
    tagged.source.read_all(tagged.tag)
}
