//! A closure with its type erased, so that one compiled function can bracket every region.

use std::hint::black_box;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// An invariant lifetime, which ties a [`Ran`] to the one [`Region`] it came from.
type Brand<'id> = PhantomData<fn(&'id ()) -> &'id ()>;

/// A closure that is waiting to run.
pub(crate) struct Region<'id> {
    call: unsafe fn(*mut ()),
    slot: *mut (),
    brand: Brand<'id>,
}

/// Proof that a region ran to its end.
pub(crate) struct Ran<'id>(Brand<'id>);

impl<'id> Region<'id> {
    /// The address of the function that holds the closure, or calls it.
    pub fn address(&self) -> u64 {
        self.call as usize as u64
    }

    #[inline(always)]
    pub fn run(self) -> Ran<'id> {
        // SAFETY: `run_inside` paired the function with its slot, which outlives the brand, and
        // taking `self` makes this the only call.
        unsafe { (self.call)(self.slot) };
        Ran(self.brand)
    }
}

struct ClosureSlot<F, T> {
    closure: MaybeUninit<F>,
    result: MaybeUninit<T>,
}

/// Has `bracket` run `closure`, and returns the results of both.
#[inline]
pub(crate) fn run_inside<F: FnOnce() -> T, T, R>(
    closure: F,
    bracket: impl for<'id> FnOnce(Region<'id>) -> (Ran<'id>, R),
) -> (T, R) {
    let mut slot = ClosureSlot::<F, T> {
        closure: MaybeUninit::new(closure),
        result: MaybeUninit::uninit(),
    };
    // Opaque, or the optimizer could clone the bracket for this closure and change its length.
    let call = black_box(call::<F, T> as unsafe fn(*mut ()));
    let (_, outcome) = bracket(Region {
        call,
        slot: (&raw mut slot).cast(),
        brand: PhantomData,
    });
    // SAFETY: the `Ran` shows that `call` returned, and it wrote the result.
    (unsafe { slot.result.assume_init() }, outcome)
}

/// # Safety
/// `slot` must be an unshared `Slot<F, T>` that still holds its closure.
unsafe fn call<F: FnOnce() -> T, T>(slot: *mut ()) {
    #[expect(
        clippy::transmute_ptr_to_ref,
        reason = "debug assertions would lengthen a dereference"
    )]
    // SAFETY: the caller's promise.
    let slot = unsafe { std::mem::transmute::<*mut (), &mut ClosureSlot<F, T>>(slot) };
    // This is inlined even in a debug build, where a call is longer in a library than in a program.
    // SAFETY: the closure is still there, and is never looked at again.
    let closure = unsafe { slot.closure.assume_init_read() };
    keep_frame();
    slot.result.write(closure());
    keep_frame();
}

/// Makes every instance of `call` align the stack and return by itself. Otherwise an empty closure
/// would get a shorter prologue than others, and the correction would be off by that.
#[inline(always)]
fn keep_frame() {
    #[cfg(has_user_reads)]
    // SAFETY: the block is empty.
    unsafe {
        std::arch::asm!("", options(preserves_flags));
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::rc::Rc;

    use super::*;

    #[test]
    fn captures_are_dropped_once_on_return_and_on_panic() {
        let shared = Rc::new(7);
        let captured = Rc::clone(&shared);
        let (returned, tag) = run_inside(move || captured, |region| (region.run(), 'x'));
        assert_eq!((Rc::strong_count(&shared), tag), (2, 'x'));

        let panics = move || std::panic::resume_unwind(Box::new(*returned));
        let run = || run_inside::<_, (), _>(panics, |region| (region.run(), ()));
        assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
        assert_eq!(Rc::strong_count(&shared), 1);
    }
}
