//! The process's translators. A region takes a free one, so its copies stay warm for the next
//! region, on any thread. There are only as many as there have been regions at once.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use super::process::Process;
use super::translator::Translator;
use super::{Obstacle, procfs};
use crate::sys::os::thread_id;

/// A list that only grows, so it needs no lock.
static NEWEST: Link = Link::new();

/// A reference to a translator that threads may change.
#[derive(Default)]
pub(super) struct Link(AtomicPtr<Translator>);

impl Link {
    const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&'static Translator> {
        // SAFETY: only references with a static lifetime are stored.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn set(&self, translator: Option<&'static Translator>) {
        self.0.store(Self::pointer(translator), Release);
    }

    fn pointer(translator: Option<&'static Translator>) -> *mut Translator {
        translator.map_or(ptr::null(), ptr::from_ref).cast_mut()
    }
}

pub(super) struct Membership {
    older: Link,
    /// The thread that uses it and, during a `clone`, that thread's parent. It is free at 0.
    holders: AtomicU32,
    /// A thread that was still in its code when it gave it up, or 0. It holds it until it has exited.
    leaver: AtomicU32,
}

impl Membership {
    pub fn held() -> Self {
        Self {
            older: Link::new(),
            holders: AtomicU32::new(1),
            leaver: AtomicU32::new(0),
        }
    }

    #[inline]
    pub fn try_hold(&self) -> bool {
        self.holders
            .compare_exchange(0, 1, Acquire, Relaxed)
            .is_ok()
    }

    pub fn add_holder(&self) {
        self.holders.fetch_add(1, Relaxed);
    }

    #[inline]
    pub fn release(&self) {
        self.holders.fetch_sub(1, Release);
    }

    /// For the dispatcher, which cannot release the stack that it is running on.
    pub fn release_at_thread_exit(&self) {
        self.leaver.store(thread_id(), Release);
    }

    fn try_reclaim(&self) -> bool {
        let leaver = self.leaver.load(Acquire);
        if leaver != 0
            && procfs::is_gone(leaver)
            && self
                .leaver
                .compare_exchange(leaver, 0, AcqRel, Relaxed)
                .is_ok()
        {
            self.release();
        }
        self.try_hold()
    }
}

pub(super) fn all() -> impl Iterator<Item = &'static Translator> {
    std::iter::successors(NEWEST.get(), |translator| translator.membership.older.get())
}

pub(super) fn acquire(process: &'static Process) -> Result<&'static Translator, Obstacle> {
    let free = all().find(|translator| translator.membership.try_hold());
    if let Some(translator) =
        free.or_else(|| all().find(|translator| translator.membership.try_reclaim()))
    {
        return Ok(translator);
    }
    let translator = Translator::create(process)?;
    let _ = NEWEST.0.fetch_update(AcqRel, Acquire, |newest| {
        translator.membership.older.0.store(newest, Relaxed);
        Some(Link::pointer(Some(translator)))
    });
    Ok(translator)
}
