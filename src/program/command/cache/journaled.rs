//! What a cache that is still counting has put in the journal of snapshots.

use allocator_api2::alloc::Global;

use super::source::UsedPages;
use crate::program::command::snapshot::CodeSite;
use crate::translate::cache::Cache;
use crate::translate::layout::Data;
use crate::translate::weights::Work;

#[derive(Default)]
pub(super) struct Journaled {
    generation: u64,
    /// The runs that the journal has, by the positions in that generation of the cache.
    blocks: Vec<u64>,
    instructions: Vec<(CodeSite, u64)>,
    incidents: Vec<(CodeSite, u64)>,
}

impl Journaled {
    /// Appends what has run since the last call.
    pub fn update(
        &mut self,
        copies: &mut Cache<Global>,
        data: Data,
        used: &UsedPages,
        changes: &mut Vec<(CodeSite, i64)>,
    ) {
        if std::mem::replace(&mut self.generation, copies.generation()) != self.generation {
            self.take_back(changes);
        }
        let has_changed = |at, runs| std::mem::replace(grown(&mut self.blocks, at), runs) != runs;
        copies.visit_changed_runs(data, has_changed, |at, address, work, runs| {
            let (site, before) = match work {
                Work::Instruction(_) => grown(&mut self.instructions, at),
                Work::Incident(_) => grown(&mut self.incidents, at),
            };
            if *before == 0 {
                *site = (used.place_of(address), work);
            }
            let change = runs.wrapping_sub(*before).cast_signed();
            changes.extend((change != 0).then_some((*site, change)));
            *before = runs;
        });
    }

    /// Call it once the cache has handed its counts over, which puts them all in the journal.
    pub fn take_back(&mut self, changes: &mut Vec<(CodeSite, i64)>) {
        self.blocks.clear();
        let journaled = self.instructions.drain(..).chain(self.incidents.drain(..));
        let journaled = journaled.filter(|it| it.1 > 0);
        changes.extend(journaled.map(|(site, runs)| (site, -runs.cast_signed())));
    }
}

fn grown<T: Default>(list: &mut Vec<T>, position: usize) -> &mut T {
    if list.len() <= position {
        list.resize_with(position + 1, T::default);
    }
    &mut list[position]
}
