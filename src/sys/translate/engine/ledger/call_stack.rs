//! Following a thread's calls through its trace.
//!
//! A frame ends when the stack pointer has risen above its return address, however that came about.
//! So unwinding and `longjmp` need no special case. A jump to another function is a tail call: its
//! frame shares the return address of the one that jumped, and the two end together.

use super::call_tree::{CallTree, Node};
use crate::sys::translate::engine::pages::{PagedVec, Pages, try_push};
use crate::translate::arch::{RECORD_WORDS, Transfer};
use crate::translate::layout::{Data, Slot, Word};
use crate::translate::weights::Quantity;

const RECENT_TARGETS: usize = 1024;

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
    /// How many of the trace's words have been followed.
    followed: usize,
    /// The first total, as far as the tree has it.
    charged: u64,
    frames: PagedVec<Frame>,
    /// Targets with their functions, which spares most searches.
    recent: [(u64, u32); RECENT_TARGETS],
}

impl CallStack {
    pub fn new() -> Self {
        Self {
            followed: 0,
            charged: 0,
            frames: PagedVec::new_in(Pages),
            recent: [(0, 0); RECENT_TARGETS],
        }
    }

    /// Only while the translator's thread is not running in its cache, as for `rewind`.
    pub fn restart(&mut self, data: Data) {
        self.rewind(data);
        self.charged = total(data);
        self.frames.clear();
        self.recent.fill((0, 0));
    }

    pub fn rewind(&mut self, data: Data) {
        self.followed = 0;
        data.set(Slot::TraceCursor, data.layout.trace().start);
    }

    /// Brings the tree up to date. `None` if it cannot grow.
    pub fn follow(&mut self, data: Data, tree: &mut CallTree) -> Option<()> {
        let (total, start) = (total(data), data.layout.trace().start);
        // The thread may be another, which moves the cursor after it has written a record.
        let trace = data.words_at(start, (data.get(Slot::TraceCursor) - start) as usize / 8);
        let records: &[[Word; RECORD_WORDS]] = trace
            [std::mem::replace(&mut self.followed, trace.len())..]
            .as_chunks()
            .0;
        for [target, stack_pointer, total, transfer] in records {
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
            if let Some(path) = tree.path(self.top().node) {
                path.instructions += instructions;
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
                tree.path(self.top().node)?.calls += calls;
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
                    self.frames.pop();
                }
                self.push(tree, function, shared, 0)
            }
        }
    }

    #[inline]
    fn function_at(&mut self, tree: &CallTree, address: u64) -> u32 {
        let recent = &mut self.recent[(address ^ address >> 10) as usize % RECENT_TARGETS];
        if recent.0 != address {
            *recent = (address, tree.boundaries.function_at(address));
        }
        recent.1
    }

    #[inline]
    fn top(&self) -> Frame {
        self.frames.last().copied().unwrap_or(BOTTOM)
    }

    #[inline]
    fn unwind_to(&mut self, stack_pointer: u64) {
        while self.top().stack_pointer < stack_pointer {
            self.frames.pop();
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
        tree.path(node)?.calls += calls;
        let frame = Frame {
            node,
            function,
            stack_pointer,
        };
        try_push(&mut self.frames, frame).ok()
    }
}

/// While calls are traced, the total of instructions is one word.
fn total(data: Data) -> u64 {
    data.word_at(data.layout.total(Quantity::Instructions, 0))
        .get()
}
