//! What a read returns, laid out for the assembly to fill in.

use std::mem::MaybeUninit;

use super::epoch::Epoch;

/// The most values that one read produces.
pub(crate) const MAX_VALUES: usize = 16;

/// A reading of one value. It is returned in two registers.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Stamp {
    pub value: u64,
    pub epoch: Epoch,
}

/// A reading of several values, with a `tag` that says what they are.
#[repr(C)]
pub(crate) struct Snapshot<Tag: 'static> {
    pub epoch: Epoch,
    pub tag: &'static Tag,
    /// How many of `values` are initialized. Clearing the rest would lengthen every read.
    pub(super) len: usize,
    pub(super) values: [MaybeUninit<u64>; MAX_VALUES],
}

impl<Tag> Clone for Snapshot<Tag> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Tag> Copy for Snapshot<Tag> {}

impl<Tag> Snapshot<Tag> {
    #[inline]
    pub fn new(tag: &'static Tag, epoch: Epoch) -> Self {
        Self {
            tag,
            epoch,
            len: 0,
            values: [MaybeUninit::uninit(); MAX_VALUES],
        }
    }

    /// Appends a value, unless there are [`MAX_VALUES`] already.
    #[inline]
    pub fn push(&mut self, value: u64) {
        if let Some(slot) = self.values.get_mut(self.len) {
            slot.write(value);
            self.len += 1;
        }
    }

    #[inline]
    pub fn values(&self) -> &[u64] {
        // SAFETY: `push` and the assembly both initialize the first `len` values, at most all.
        unsafe { std::slice::from_raw_parts(self.values.as_ptr().cast(), self.len) }
    }
}

pub(super) type ReadFirst = unsafe extern "C" fn(*const ()) -> Stamp;
pub(super) type ReadAll<Tag> = unsafe extern "C" fn(*const ()) -> Snapshot<Tag>;

/// Three functions and the argument that they must be called with.
#[repr(C)]
pub(super) struct ReadEntryPoints<Tag: 'static> {
    pub first: ReadFirst,
    /// Only `SplitStamp::read` may call this.
    pub split: ReadFirst,
    pub all: ReadAll<Tag>,
    pub context: *const (),
}

/// An assembly routine that ends with a jump, and the place where it finds the function to jump to.
#[derive(Clone, Copy)]
pub(super) struct RelayRoutine {
    pub entry: unsafe extern "C" fn(),
    pub receiver: *mut *const (),
}
