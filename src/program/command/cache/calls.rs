//! Following the calls of the threads that run in one cache.

use allocator_api2::alloc::Global;

use crate::program::command::calls::{Calls, FunctionNumbers};
use crate::program::command::memory::Memory;
use crate::translate::arch::Transfer;
use crate::translate::calls::{CallStack, Callee};
use crate::translate::layout::Data;

pub(super) struct ThreadCalls {
    pub calls: Calls,
    stack: CallStack<Global>,
    /// The generation of the mappings that the stack knows targets by.
    generation: u64,
}

impl ThreadCalls {
    pub fn new(data: Data) -> Self {
        let mut stack = CallStack::new();
        stack.restart(data);
        Self {
            calls: Calls::new(),
            stack,
            generation: 0,
        }
    }

    /// Empties the trace of a thread that is not running in its cache.
    pub fn follow(&mut self, data: Data, memory: &Memory) {
        if std::mem::replace(&mut self.generation, memory.generation) != memory.generation {
            self.stack.forget_targets();
        }
        let Calls { tree, functions } = &mut self.calls;
        let function_at = |address| callee_at(functions, memory, address);
        tree.take_if(|tree| self.stack.follow(data, tree, function_at).is_none());
        self.stack.rewind(data);
    }

    /// Call it when a thread goes on at an address that no branch has led to.
    pub fn pass(&mut self, transfer: Transfer, address: u64, stack_pointer: u64, memory: &Memory) {
        let Calls { tree, functions } = &mut self.calls;
        tree.take_if(|tree| {
            (self
                .stack
                .pass(tree, transfer, address, stack_pointer, |it| {
                    callee_at(functions, memory, it)
                }))
            .is_none()
        });
    }

    pub fn add_instruction_in_place(&mut self) {
        self.calls
            .tree
            .iter_mut()
            .for_each(|tree| self.stack.add(tree, 1));
    }

    /// Call it when the cache's thread has ended, and its trace has been followed.
    pub fn end_thread(&mut self, data: Data) {
        self.stack.restart(data);
    }
}

fn callee_at(functions: &mut FunctionNumbers, memory: &Memory, address: u64) -> Callee {
    match memory.function_at(address) {
        Some((extent, start @ Some(_))) => Callee::new(functions.of(start), extent),
        // Its file may be yet to become known.
        _ => Callee::new(functions.of(None), address..address.saturating_add(1)),
    }
}
