//! The two reads of a span, each of which jumps to the code that records it.
//!
//! A function that called a read would have to keep its own arguments in a frame. So the caller
//! calls the assembly itself, which leaves the last two arguments alone, puts its [`Stamp`] in the
//! second and third, and ends by jumping to a [`Receiver`].

use std::any::Any;
use std::cell::Cell;
use std::mem::{self, MaybeUninit};
use std::ptr;
use std::rc::Rc;

use super::epoch::Epoch;
use super::routine::{Readable, Routine};
use super::snapshot::{ReadFirst, Stamp};
use crate::sys::missing::Missing;

/// What begins and ends a span of a `T`. With no stamp, it has to read the counters itself.
pub(crate) trait Receiver<T>: EndReceiver<T> {
    fn begin(owner: &T, word: u64, stamp: Option<Stamp>) -> u32;
}

pub(crate) trait EndReceiver<T> {
    fn end(owner: Rc<T>, word: u32, stamp: Option<Stamp>);
}

/// An argument that only the assembly fills in.
type Spare<T = u64> = MaybeUninit<T>;
type Begin<T> = unsafe extern "C" fn(*const (), Spare, Spare<Epoch>, Spare, u64, &T) -> u32;
#[expect(improper_ctypes_definitions, reason = "only Rust looks at the last")]
type End<T> = unsafe extern "C" fn(*const (), Spare, Spare<Epoch>, Spare, u32, Rc<T>);

/// A read of one value, and the way from it to a [`Receiver`].
pub(crate) struct Relay<T> {
    first: ReadFirst,
    context: *const (),
    begin: Begin<T>,
    end: Cell<End<T>>,
    _source: Option<Rc<dyn Any>>,
}

impl<T> Relay<T> {
    /// `R` gets stamps if `routine` has assembly that relays, and no other relay has taken it. With no
    /// routine, a read has no value.
    pub fn new<R: Receiver<T>>(routine: Option<&Routine<impl Readable + 'static, ()>>) -> Self {
        extern "C" fn absent(_: *const ()) -> Stamp {
            let epoch = Epoch::FORKED.failed(Missing::Absent);
            Stamp { value: 0, epoch }
        }
        let mut relay = Self {
            first: routine.map_or(absent, |it| it.entries.first),
            context: routine.map_or(ptr::null(), |it| it.entries.context),
            begin: begin::<T, R, false>,
            end: Cell::new(end::<T, R, false>),
            _source: routine.map(Routine::share),
        };
        let relays = routine.and_then(|it| it.source().registers_alone()?.relays());
        // SAFETY: `_source` keeps the places mapped, and only this thread uses them. A routine that
        // jumps to a function has that function's type.
        unsafe {
            if let Some([first, last]) = relays.filter(|[first, _]| (*first.receiver).is_null()) {
                *first.receiver = begin::<T, R, true> as *const ();
                *last.receiver = end::<T, R, true> as *const ();
                relay.begin = mem::transmute::<unsafe extern "C" fn(), Begin<T>>(first.entry);
                relay
                    .end
                    .set(mem::transmute::<unsafe extern "C" fn(), End<T>>(last.entry));
            }
        }
        relay
    }

    /// An ordinary read, which returns.
    #[inline(always)]
    pub fn read(&self) -> Stamp {
        // SAFETY: the context belongs to the function, and `_source` keeps it alive and on this thread.
        unsafe { (self.first)(self.context) }
    }

    #[inline(always)]
    pub fn begin(&self, owner: &T, word: u64) -> u32 {
        let (spare, epoch) = (Spare::uninit(), Spare::uninit());
        // SAFETY: the entry ignores the context or belongs to it, and `_source` keeps that alive.
        unsafe { (self.begin)(self.context, spare, epoch, spare, word, owner) }
    }

    /// Ends a span through the relay that `owner` holds.
    #[inline(always)]
    pub fn end(owner: Rc<T>, relay_of: fn(&T) -> &Self, word: u32) {
        let (spare, epoch) = (Spare::uninit(), Spare::uninit());
        let (entry, context) = (relay_of(&owner).end.get(), relay_of(&owner).context);
        // SAFETY: as in `begin`. The routine has finished by the time that `owner` can be dropped.
        unsafe { entry(context, spare, epoch, spare, word, owner) }
    }

    /// Sends the ends of spans to `R`, with no stamps, until the result is dropped.
    pub fn divert_ends<R: EndReceiver<T>>(&self) -> Diversion<'_, T> {
        Diversion(&self.end, self.end.replace(end::<T, R, false>))
    }
}

pub(crate) struct Diversion<'a, T>(&'a Cell<End<T>>, End<T>);

impl<T> Drop for Diversion<'_, T> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// # Safety
/// If `IS_RELAYED`, a routine must have filled in the value and the epoch.
#[inline(always)]
unsafe fn stamp<const IS_RELAYED: bool>(value: Spare, epoch: Spare<Epoch>) -> Option<Stamp> {
    if !IS_RELAYED {
        return None;
    }
    // SAFETY: the caller's promise.
    let (value, epoch) = unsafe { (value.assume_init(), epoch.assume_init()) };
    Some(Stamp { value, epoch })
}

/// # Safety
/// As for [`stamp`].
unsafe extern "C" fn begin<T, R: Receiver<T>, const IS_RELAYED: bool>(
    _: *const (),
    value: Spare,
    epoch: Spare<Epoch>,
    _: Spare,
    word: u64,
    owner: &T,
) -> u32 {
    // SAFETY: the caller's promise.
    R::begin(owner, word, unsafe { stamp::<IS_RELAYED>(value, epoch) })
}

/// # Safety
/// As for [`stamp`].
#[expect(improper_ctypes_definitions, reason = "only Rust looks at the owner")]
unsafe extern "C" fn end<T, R: EndReceiver<T>, const IS_RELAYED: bool>(
    _: *const (),
    value: Spare,
    epoch: Spare<Epoch>,
    _: Spare,
    word: u32,
    owner: Rc<T>,
) {
    // SAFETY: the caller's promise.
    R::end(owner, word, unsafe { stamp::<IS_RELAYED>(value, epoch) });
}
