//! One lasting copy of each distinct value, so that `Copy` types can point at it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::iter::successors;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const BUCKETS: usize = 64;

/// A set that only grows. It takes no lock, which a fork could leave held.
pub(crate) struct Interner<T: 'static> {
    buckets: [AtomicPtr<InternedNode<T>>; BUCKETS],
    shared_between_threads: PhantomData<&'static T>,
}

struct InternedNode<T> {
    value: T,
    next: AtomicPtr<InternedNode<T>>,
}

impl<T: Eq + Hash> Interner<T> {
    pub const fn new() -> Self {
        Self {
            buckets: [const { AtomicPtr::new(ptr::null_mut()) }; BUCKETS],
            shared_between_threads: PhantomData,
        }
    }

    fn bucket(&self, value: &T) -> &AtomicPtr<InternedNode<T>> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(value);
        &self.buckets[hash as usize % BUCKETS]
    }

    pub fn contains(&self, value: &T) -> bool {
        // SAFETY: a linked node is never freed, and its value never changes.
        let follow = |link: &AtomicPtr<InternedNode<T>>| unsafe { link.load(Acquire).as_ref() };
        successors(follow(self.bucket(value)), |node| follow(&node.next))
            .any(|it| it.value == *value)
    }

    pub fn intern(&self, value: T) -> &'static T {
        let mut link = self.bucket(&value);
        let fresh = Box::into_raw(Box::new(InternedNode {
            value,
            next: AtomicPtr::default(),
        }));
        loop {
            let linked = link.compare_exchange(ptr::null_mut(), fresh, AcqRel, Acquire);
            // SAFETY: both are boxed nodes. A linked one is never freed, and its value never changes.
            let (node, wanted) = unsafe { (&*linked.err().unwrap_or(fresh), &(*fresh).value) };
            if linked.is_ok() {
                return &node.value;
            }
            if node.value == *wanted {
                // SAFETY: `fresh` came from a box and was not linked, so this is its only owner.
                drop(unsafe { Box::from_raw(fresh) });
                return &node.value;
            }
            link = &node.next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_agree_on_one_copy_of_each_value() {
        static SET: Interner<u32> = Interner::new();
        let intern_all = || {
            (0..if cfg!(miri) { 100 } else { 500 })
                .map(|value| SET.intern(value))
                .collect::<Vec<_>>()
        };
        let (ours, theirs) = std::thread::scope(|scope| {
            let other = scope.spawn(intern_all);
            (intern_all(), other.join().unwrap())
        });
        for (value, (ours, theirs)) in (0..).zip(ours.into_iter().zip(theirs)) {
            assert_eq!(*ours, value);
            assert!(ptr::eq(ours, theirs) && SET.contains(ours));
        }
        assert!(!SET.contains(&500));
    }
}
