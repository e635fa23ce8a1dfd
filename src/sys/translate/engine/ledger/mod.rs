//! A translator's cache, and what its thread has executed since its ledger was opened. A region reads
//! the ledgers of the threads that it started, so each is behind a lock.

pub(crate) mod boundaries;
pub(crate) mod executions;

use super::pages::Pages;
use crate::sys::os::Errno;
use crate::translate::arch::Transfer;
use crate::translate::cache::Cache;
use crate::translate::calls::{CallStack, CallTree, Sign};
use crate::translate::layout::Data;
use crate::translate::weights::Work;
use boundaries::Boundaries;
use executions::Executions;

pub(super) struct Ledger {
    pub cache: Cache<Pages>,
    pub settled: Settled,
    calls: CallStack<Pages>,
    /// Of the descendants that have ended.
    inherited: Executions,
}

/// What has been moved out of the counters and the trace.
pub(super) struct Settled {
    /// Those that the copies are made for, if calls are traced.
    pub boundaries: Option<Boundaries>,
    executions: Executions,
    /// Whether memory ran out, so that something is missing.
    outcome: Result<(), Errno>,
}

impl Settled {
    fn none(boundaries: Option<Boundaries>) -> Self {
        Self {
            boundaries,
            executions: Executions::none(boundaries),
            outcome: Ok(()),
        }
    }

    pub fn add(&mut self, address: u64, work: Work, runs: u64) {
        let added = self.executions.add_at(address, work, runs);
        self.outcome = self.outcome.and(added);
    }

    /// Call it after a cache has been emptied into it, which may happen any number of times.
    pub fn merge(&mut self) {
        self.executions.merge();
    }

    /// The tree is dropped if `grow` fails.
    fn grow_tree(&mut self, grow: impl FnOnce(&mut CallTree<Pages>, Boundaries) -> Option<()>) {
        self.executions
            .tree
            .take_if(|(tree, boundaries)| grow(tree, *boundaries).is_none());
    }
}

impl Ledger {
    pub fn new(cache: Cache<Pages>) -> Self {
        Self {
            settled: Settled::none(None),
            cache,
            calls: CallStack::new(),
            inherited: Executions::none(None),
        }
    }

    /// Counts from 0.
    pub fn open(&mut self, data: Data) {
        self.cache.zero_runs(data);
        self.settled = Settled::none(self.settled.boundaries);
        self.inherited = Executions::none(self.settled.boundaries);
        if self.cache.counting().traces_calls {
            self.calls.restart(data);
        }
    }

    /// Names a new thread's first function, which no call leads to.
    pub fn start_at(&mut self, address: u64) {
        (self.settled).grow_tree(|tree, functions| {
            self.calls.pass(tree, Transfer::Return, address, 0, |it| {
                functions.callee_at(it)
            })
        });
    }

    fn follow_trace(&mut self, data: Data) {
        (self.settled).grow_tree(|tree, functions| {
            self.calls.follow(data, tree, |it| functions.callee_at(it))
        });
    }

    /// Empties the trace, and keeps what it showed.
    pub fn settle_trace(&mut self, data: Data) {
        self.follow_trace(data);
        self.calls.rewind(data);
    }

    pub fn add_to(
        &mut self,
        data: Data,
        sum: &mut Executions,
        with_descendants: bool,
    ) -> Result<(), Errno> {
        self.settled.outcome?;
        self.follow_trace(data);
        sum.combine(Sign::Plus, &self.settled.executions)?;
        if with_descendants {
            sum.combine(Sign::Plus, &self.inherited)?;
        }
        let mut outcome = Ok(());
        self.cache.visit_runs(data, |address, work, runs| {
            outcome = outcome.and(sum.add_at(address, work, runs));
        });
        outcome
    }

    pub fn inherit(&mut self, child: &mut Self, childs_data: Data) {
        let added = child.add_to(childs_data, &mut self.inherited, true);
        self.settled.outcome = self.settled.outcome.and(added);
    }
}
