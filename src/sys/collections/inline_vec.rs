//! A short list on the stack, whose unused places cost nothing to fill.

use std::mem::MaybeUninit;

#[derive(Clone, Copy)]
pub(crate) struct InlineVec<T: Copy, const CAPACITY: usize> {
    len: usize,
    items: [MaybeUninit<T>; CAPACITY],
}

impl<T: Copy, const CAPACITY: usize> InlineVec<T, CAPACITY> {
    /// Has `len` items, or `CAPACITY` if that is less.
    #[inline(always)]
    pub fn from_fn(len: usize, mut item_at: impl FnMut(usize) -> T) -> Self {
        let len = len.min(CAPACITY);
        let mut items = [MaybeUninit::uninit(); CAPACITY];
        for (at, item) in items[..len].iter_mut().enumerate() {
            item.write(item_at(at));
        }
        Self { len, items }
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[T] {
        // SAFETY: `from_fn` initialized the first `len` items.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr().cast(), self.len) }
    }

    #[inline(always)]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: as in `as_slice`.
        unsafe { std::slice::from_raw_parts_mut(self.items.as_mut_ptr().cast(), self.len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_items_that_were_made_and_that_fit() {
        let mut short = InlineVec::<_, 3>::from_fn(2, |at| at * 10);
        short.as_mut_slice()[1] += 1;
        assert_eq!(short.as_slice(), [0, 11]);
        assert_eq!(InlineVec::<_, 3>::from_fn(9, |at| at).as_slice(), [0, 1, 2]);
    }
}
