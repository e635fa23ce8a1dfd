//! What a translator's thread has executed since its ledger was opened. A region reads the ledgers of
//! the threads that it started, so each is behind a lock.

pub(crate) mod block_counters;
pub(crate) mod call_stack;
pub(crate) mod call_tree;
pub(crate) mod executions;
pub(crate) mod sign;

use crate::sys::os::Errno;
use crate::translate::fragment::Detail;
use crate::translate::trace::Transfer;
use block_counters::BlockCounters;
use call_stack::CallStack;
use executions::Executions;
use sign::Sign;

pub(super) struct Ledger {
    pub counters: BlockCounters,
    calls: CallStack,
    /// What has been moved out of the counters and the trace.
    settled: Executions,
    /// Of the descendants that have ended.
    inherited: Executions,
    /// Whether memory ran out, so that something is missing.
    failure: Result<(), Errno>,
}

impl Ledger {
    pub fn new(counters: BlockCounters, calls: CallStack) -> Self {
        Self {
            counters,
            calls,
            settled: Executions::none(Detail::Totals),
            inherited: Executions::none(Detail::Totals),
            failure: Ok(()),
        }
    }

    /// Counts from 0.
    pub fn open(&mut self, detail: Detail) {
        self.counters.zero();
        self.calls.restart();
        self.settled = Executions::none(detail);
        self.inherited = Executions::none(detail);
        self.failure = Ok(());
    }

    /// Names a new thread's first function, which no call leads to.
    pub fn start_at(&mut self, address: u64) {
        if let Some(tree) = &mut self.settled.tree
            && self
                .calls
                .pass(tree, Transfer::Return, address, 0)
                .is_none()
        {
            self.settled.tree = None;
        }
    }

    /// Frees all the counters, and keeps what they counted.
    pub fn settle_counters(&mut self) {
        self.failure = self.failure.and(self.counters.add_to(&mut self.settled));
        self.counters.clear();
    }

    /// Empties the trace, and keeps what it showed.
    pub fn settle_trace(&mut self) {
        self.follow_trace();
        self.calls.rewind();
    }

    fn follow_trace(&mut self) {
        if let Some(tree) = &mut self.settled.tree
            && self.calls.follow(tree).is_none()
        {
            self.settled.tree = None;
        }
    }

    pub fn add_to(&mut self, sum: &mut Executions, with_descendants: bool) -> Result<(), Errno> {
        self.failure?;
        self.follow_trace();
        sum.combine(Sign::Plus, &self.settled)?;
        if with_descendants {
            sum.combine(Sign::Plus, &self.inherited)?;
        }
        self.counters.add_to(sum)
    }

    pub fn inherit(&mut self, child: &mut Self) {
        self.failure = self.failure.and(child.add_to(&mut self.inherited, true));
    }
}
