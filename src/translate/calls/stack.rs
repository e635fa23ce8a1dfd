//! Following a thread's calls through its trace.
//!
//! A frame ends when the stack pointer has risen above its return address, however that came about.
//! So unwinding and `longjmp` need no special case. A jump to another function is a tail call: its
//! frame shares the return address of the one that jumped, and the two end together.

use std::ops::Range;

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;

use super::tree::{CallTree, Node};
use crate::translate::address_map::scatter;
use crate::translate::arch::{RECORD_WORDS, Transfer};
use crate::translate::layout::{Data, Slot, TRACE_BYTES};
use crate::translate::weights::Quantity;

const RECENT_TARGETS: usize = 16384;

/// The number that its host has given a function, and some of its addresses.
#[derive(Clone, Copy)]
pub(crate) struct Callee {
    start: u64,
    length: u32,
    number: u32,
}

impl Callee {
    const NONE: Self = Self {
        start: 0,
        length: 0,
        number: u32::MAX,
    };

    pub fn new(number: u32, extent: Range<u64>) -> Self {
        Self {
            start: extent.start,
            length: u32::try_from(extent.end - extent.start).unwrap_or(0),
            number,
        }
    }

    #[inline]
    fn holds(self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length.into()
    }
}

#[derive(Clone, Copy)]
struct Frame {
    node: Node,
    function: Callee,
    /// Where its return address lies.
    stack_pointer: u64,
}

/// The caller of the functions that were running when the trace began.
const BOTTOM: Frame = Frame {
    node: Node::ROOT,
    function: Callee::NONE,
    stack_pointer: u64::MAX,
};

pub(crate) struct CallStack<A: Allocator> {
    /// How many of the trace's words have been followed.
    followed: usize,
    /// The first total, as far as the tree has it.
    charged: u64,
    frames: Vec<Frame, A>,
    /// The functions of recent targets, which spares most searches.
    recent: Vec<Callee, A>,
}

impl<A: Allocator + Default> CallStack<A> {
    pub fn new() -> Self {
        Self {
            followed: 0,
            charged: 0,
            frames: Vec::new_in(A::default()),
            recent: Vec::new_in(A::default()),
        }
    }

    /// Only while the translator's thread is not running in its cache, as for `rewind`.
    pub fn restart(&mut self, data: Data) {
        self.rewind(data);
        self.charged = total(data);
        self.frames.clear();
        self.forget_targets();
    }

    /// Call it when an address may have come to belong to another function.
    pub fn forget_targets(&mut self) {
        self.frames.iter_mut().for_each(|it| it.function.length = 0);
        self.recent.clear();
        if self.recent.try_reserve_exact(RECENT_TARGETS).is_ok() {
            self.recent.resize(RECENT_TARGETS, Callee::NONE);
        }
    }

    pub fn rewind(&mut self, data: Data) {
        self.followed = 0;
        data.set(Slot::TraceCursor, data.layout.trace().start);
    }

    /// Brings the tree up to date. `None` if it cannot grow. A command can write to its trace, so any
    /// contents must be harmless.
    pub fn follow(
        &mut self,
        data: Data,
        tree: &mut CallTree<A>,
        mut function_at: impl FnMut(u64) -> Callee,
    ) -> Option<()> {
        let (total, start) = (total(data), data.layout.trace().start);
        // The thread may be another, which moves the cursor after it has written a record.
        let bytes = data
            .get(Slot::TraceCursor)
            .wrapping_sub(start)
            .min(TRACE_BYTES);
        let trace = data.words_at(start, bytes as usize / 8);
        let unread = trace.get(std::mem::replace(&mut self.followed, trace.len())..)?;
        for [target, place, total] in unread.as_chunks::<RECORD_WORDS>().0 {
            self.charge(tree, total.peek());
            let (transfer, stack_pointer) = Transfer::from_place(place.peek())?;
            self.pass(
                tree,
                transfer,
                target.peek(),
                stack_pointer,
                &mut function_at,
            )?;
        }
        self.charge(tree, total);
        Some(())
    }

    /// Charges instructions that are in no total to the function that is running.
    #[inline]
    pub fn add(&self, tree: &mut CallTree<A>, instructions: u64) {
        if let Some(path) = tree.path(self.top().node) {
            path.instructions = path.instructions.wrapping_add(instructions);
        }
    }

    #[inline]
    fn charge(&mut self, tree: &mut CallTree<A>, total: u64) {
        // The total of a running thread may be older than its latest record.
        let gain = total
            .wrapping_sub(self.charged)
            .cast_signed()
            .max(0)
            .cast_unsigned();
        self.charged = self.charged.wrapping_add(gain);
        self.add(tree, gain);
    }

    #[inline(always)]
    pub fn pass(
        &mut self,
        tree: &mut CallTree<A>,
        transfer: Transfer,
        target: u64,
        stack_pointer: u64,
        function_at: impl FnMut(u64) -> Callee,
    ) -> Option<()> {
        if transfer == Transfer::Call {
            self.unwind_to(stack_pointer.saturating_add(1));
            let function = self.recent_function(target, function_at);
            return self.push(tree, function, stack_pointer, 1);
        }
        self.unwind_to(stack_pointer);
        if self.top().function.holds(target) {
            return Some(());
        }
        let function = self.recent_function(target, function_at);
        match self.top().function.number == function.number {
            true => Some(()),
            false => self.pass_sideways(tree, transfer, function),
        }
    }

    /// Goes to another function with neither a call nor a return to its frame.
    #[inline(always)]
    fn pass_sideways(
        &mut self,
        tree: &mut CallTree<A>,
        transfer: Transfer,
        function: Callee,
    ) -> Option<()> {
        let shared = self.top().stack_pointer;
        let frames = self.frames.iter().rev();
        let mut tail_calls = frames.take_while(|frame| frame.stack_pointer == shared);
        match tail_calls.position(|frame| frame.function.number == function.number) {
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
    fn recent_function(
        &mut self,
        address: u64,
        mut function_at: impl FnMut(u64) -> Callee,
    ) -> Callee {
        let Some(recent) = self.recent.get_mut(scatter(address) % RECENT_TARGETS) else {
            return function_at(address);
        };
        if !recent.holds(address) {
            *recent = function_at(address);
        }
        *recent
    }

    #[inline]
    fn top(&self) -> &Frame {
        self.frames.last().unwrap_or(&BOTTOM)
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
        tree: &mut CallTree<A>,
        function: Callee,
        stack_pointer: u64,
        calls: u64,
    ) -> Option<()> {
        let node = tree.callee(self.top().node, function.number)?;
        tree.path(node)?.calls += calls;
        let frame = Frame {
            node,
            function,
            stack_pointer,
        };
        if self.frames.len() == self.frames.capacity() {
            self.frames.try_reserve(1).ok()?;
        }
        self.frames.push(frame);
        Some(())
    }
}

/// While calls are traced, the total of instructions is one word.
fn total(data: Data) -> u64 {
    data.word_at(data.layout.total(Quantity::Instructions, 0))
        .get()
}
