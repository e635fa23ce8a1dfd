//! The process's translators. A region takes a free one, so its copies stay warm for the next
//! region, on any thread. There are about as many as there have been regions at once.

pub(crate) mod lineage;
pub(crate) mod link;
pub(crate) mod membership;
pub(crate) mod translator;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::plots;
use super::process::Process;
use crate::sys::os::Errno;
use crate::sys::translate::types::CannotTranslate;
use crate::translate::layout::TableSize;
use link::Link;
use translator::{Dispatch, Shared, Translator};

/// A list that only grows, so it needs no lock.
static NEWEST: Link<Shared> = Link::new();
static CREATED: AtomicUsize = AtomicUsize::new(0);

/// Where the search for a free one goes on.
static CURSOR: Link<Shared> = Link::new();

/// A search looks at this many of the newest, and at as many others. With thousands of threads, looking at
/// all of them would take longer than making a new one.
const SEARCHED: usize = 32;

pub(super) fn all() -> impl Iterator<Item = &'static Shared> {
    std::iter::successors(NEWEST.get(), |translator| translator.older.get())
}

pub(super) fn acquire(
    process: &'static Process,
    dispatch: Dispatch,
    tables: TableSize,
) -> Result<&'static Translator, CannotTranslate> {
    let reclaim = |translator: &'static Shared| {
        translator.membership.reclaim();
        translator.try_hold()
    };
    let others = std::iter::successors(CURSOR.get().or(NEWEST.get()), |it| it.older.get());
    let others = others
        .take(SEARCHED)
        .inspect(|it| CURSOR.set(it.older.get()));
    let mappings_each = if plots::is_open() { 2 } else { 6 };
    let newest = || all().take(SEARCHED);
    if let Some(free) =
        (newest().find_map(Shared::try_hold)).or_else(|| newest().chain(others).find_map(reclaim))
    {
        return Ok(free);
    } else if CREATED.load(Relaxed) * mappings_each >= process.max_mappings {
        return (all().find_map(Shared::try_hold))
            .ok_or(CannotTranslate::Memory(Errno(libc::ENOMEM)));
    }
    let translator = Translator::create(process, dispatch, tables)?;
    CREATED.fetch_add(1, Relaxed);
    NEWEST.push(translator, &translator.older);
    Ok(translator)
}
