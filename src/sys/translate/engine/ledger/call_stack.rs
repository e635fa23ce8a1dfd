//! Following a thread's calls through its trace.
//!
//! A frame ends when the stack pointer has risen above its return address, however that came about.
//! So unwinding and `longjmp` need no special case. A jump to another function is a tail call: its
//! frame shares the return address of the one that jumped, and the two end together.

use std::sync::atomic::{Ordering, fence};

use super::call_tree::{CallTree, Node};
use crate::sys::translate::engine::context::{Context, Word};
use crate::sys::translate::engine::memory::mapped::MappedVec;
use crate::translate::trace::{RECORD_WORDS, Transfer};

pub(crate) const RECENT_TARGETS: usize = 1024;

#[derive(Clone, Copy)]
struct Frame {
    node: Node,
    function: u32,
    /// Where its return address lies.
    stack_pointer: u64,
}

/// The caller of the functions that were running when the trace began.
const BOTTOM: Frame = Frame {
    node: Node::ROOT,
    function: u32::MAX,
    stack_pointer: u64::MAX,
};

pub(crate) struct CallStack {
    context: &'static Context,
    trace: &'static [Word],
    /// How many of the trace's words have been followed.
    followed: usize,
    /// The first total, as far as the tree has it.
    charged: u64,
    frames: MappedVec<Frame>,
    /// Targets with their functions, which spares most searches.
    recent: &'static [[Word; 2]; RECENT_TARGETS],
}

impl CallStack {
    pub fn new(
        context: &'static Context,
        trace: &'static [Word],
        recent: &'static [[Word; 2]; RECENT_TARGETS],
    ) -> Self {
        Self {
            context,
            trace,
            followed: 0,
            charged: 0,
            frames: MappedVec::default(),
            recent,
        }
    }

    /// Only while the translator's thread is not running in its cache, as for `rewind`.
    pub fn restart(&mut self) {
        self.rewind();
        self.charged = self.context.instruction_totals[0].get();
        self.frames.clear();
        self.recent
            .as_flattened()
            .iter()
            .for_each(|word| word.set(0));
    }

    pub fn rewind(&mut self) {
        self.followed = 0;
        let start = self.trace.as_ptr().expose_provenance();
        self.context.trace_cursor.set(start as u64);
    }

    /// Brings the tree up to date. `None` if it cannot grow.
    pub fn follow(&mut self, tree: &mut CallTree) -> Option<()> {
        let total = self.context.instruction_totals[0].get();
        let written = (self.context.trace_cursor.get() as usize - self.trace.as_ptr().addr()) / 8;
        // The thread may be another, which moves the cursor after it has written a record.
        fence(Ordering::Acquire);
        let records = &self.trace[std::mem::replace(&mut self.followed, written)..written];
        for [target, stack_pointer, total, transfer] in records.as_chunks::<RECORD_WORDS>().0 {
            self.charge(tree, total.get());
            let transfer = Transfer::ALL[transfer.get() as usize];
            self.pass(tree, transfer, target.get(), stack_pointer.get())?;
        }
        self.charge(tree, total);
        Some(())
    }

    #[inline]
    fn charge(&mut self, tree: &mut CallTree, total: u64) {
        let instructions = total.wrapping_sub(self.charged);
        // The total of a running thread may be older than its latest record.
        if instructions.cast_signed() > 0 {
            self.charged = total;
            if let Some(weights) = tree.weights(self.top().node) {
                weights.instructions += instructions;
            }
        }
    }

    #[inline(always)]
    pub fn pass(
        &mut self,
        tree: &mut CallTree,
        transfer: Transfer,
        target: u64,
        stack_pointer: u64,
    ) -> Option<()> {
        let function = self.function_at(tree, target);
        if transfer == Transfer::Call {
            self.unwind_to(stack_pointer.saturating_add(1));
            return self.push(tree, function, stack_pointer, 1);
        }
        self.unwind_to(stack_pointer);
        match self.top().function == function {
            true => Some(()),
            false => self.pass_sideways(tree, transfer, function),
        }
    }

    /// Goes to another function with neither a call nor a return to its frame.
    fn pass_sideways(
        &mut self,
        tree: &mut CallTree,
        transfer: Transfer,
        function: u32,
    ) -> Option<()> {
        let shared = self.top().stack_pointer;
        let frames = self.frames.iter().rev();
        let mut tail_calls = frames.take_while(|frame| frame.stack_pointer == shared);
        match tail_calls.position(|frame| frame.function == function) {
            // Going back to an earlier one, as a state machine does, keeps the depth bounded.
            Some(above) => {
                self.frames.truncate(self.frames.len() - above);
                let calls = u64::from(transfer == Transfer::Jump);
                tree.weights(self.top().node)?.calls += calls;
                Some(())
            }
            None if transfer == Transfer::Jump => self.push(tree, function, shared, 1),
            // Its call came before the trace began, or on another stack. It replaces the frame.
            None => {
                while self
                    .frames
                    .last()
                    .is_some_and(|it| it.stack_pointer == shared)
                {
                    self.frames.truncate(self.frames.len() - 1);
                }
                self.push(tree, function, shared, 0)
            }
        }
    }

    #[inline]
    fn function_at(&self, tree: &CallTree, address: u64) -> u32 {
        let [target, function] = &self.recent[(address ^ address >> 10) as usize % RECENT_TARGETS];
        if target.get() != address {
            target.set(address);
            function.set(tree.boundaries.function_at(address).into());
        }
        function.get() as u32
    }

    #[inline]
    fn top(&self) -> Frame {
        self.frames.last().copied().unwrap_or(BOTTOM)
    }

    #[inline]
    fn unwind_to(&mut self, stack_pointer: u64) {
        while self.top().stack_pointer < stack_pointer {
            self.frames.truncate(self.frames.len() - 1);
        }
    }

    #[inline(always)]
    fn push(
        &mut self,
        tree: &mut CallTree,
        function: u32,
        stack_pointer: u64,
        calls: u64,
    ) -> Option<()> {
        let node = tree.callee(self.top().node, function)?;
        tree.weights(node)?.calls += calls;
        let frame = Frame {
            node,
            function,
            stack_pointer,
        };
        self.frames.push(frame).ok()
    }
}
