//! The process's translators. A region takes a free one, so its copies stay warm for the next
//! region, on any thread. There are only as many as there have been regions at once.

pub(crate) mod lineage;
pub(crate) mod link;
pub(crate) mod membership;
pub(crate) mod translator;

use super::process::Process;
use crate::sys::translate::types::Obstacle;
use link::Link;
use translator::{Dispatch, Shared, Translator};

/// A list that only grows, so it needs no lock.
static NEWEST: Link<Shared> = Link::new();

pub(super) fn all() -> impl Iterator<Item = &'static Shared> {
    std::iter::successors(NEWEST.get(), |translator| translator.older.get())
}

pub(super) fn acquire(
    process: &'static Process,
    dispatch: Dispatch,
) -> Result<&'static Translator, Obstacle> {
    let reclaim = |translator: &'static Shared| {
        translator.membership.reclaim();
        translator.try_hold()
    };
    if let Some(free) = all()
        .find_map(Shared::try_hold)
        .or_else(|| all().find_map(reclaim))
    {
        return Ok(free);
    }
    let translator = Translator::create(process, dispatch)?;
    NEWEST.push(translator, &translator.older);
    Ok(translator)
}
