//! Reading instructions from the program, one after another.

use std::ops::ControlFlow::{self, Break, Continue};

use super::fragment::Refusal;
use super::instruction::{CPUID, Flow, Instruction, MAX_LENGTH, Overwrites, Window};
use super::program::{PAGE_BYTES, ProgramMemory, Trust};
use super::rseq;

/// What decides which pages a fragment may be read from.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub trust: Trust,
    pub entry: u64,
}

impl Reading {
    /// Tries `read` on fixed code, and then on checked code if there is none at `entry`.
    pub fn with_most_trust<T>(
        entry: u64,
        mut read: impl FnMut(Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut attempt = |trust| read(Self { trust, entry });
        match attempt(Trust::Fixed) {
            Err(Refusal::Unreadable) => attempt(Trust::Checked),
            outcome => outcome,
        }
    }

    /// Hands `visit` the instructions from `address` on, until it breaks or one cannot be copied.
    #[inline]
    pub fn walk<T>(
        self,
        program: &mut dyn ProgramMemory,
        mut address: u64,
        mut visit: impl FnMut(&Instruction) -> ControlFlow<T>,
    ) -> Result<T, Refusal> {
        let mut window = Window::default();
        loop {
            let start = address;
            let in_page = Window::BYTES.min((PAGE_BYTES - start % PAGE_BYTES) as usize);
            self.read(program, start, 0, &mut window.bytes()[..in_page])?;
            let mut length = in_page;
            // The next page is read only for an instruction that reaches into it.
            if in_page < MAX_LENGTH && window.is_cut_short(in_page) {
                self.read(
                    program,
                    start,
                    in_page,
                    &mut window.bytes()[in_page..MAX_LENGTH],
                )?;
                length = MAX_LENGTH;
            }
            // It ends with `Continue` if the window must be filled again.
            let outcome = window.decode(start, length, |instruction| {
                self.check(program, instruction)?;
                address = instruction.end();
                let next = visit(instruction);
                Ok((next.is_break() || length > in_page).then_some(next))
            });
            match outcome {
                Ok(Break(found)) => return Ok(found),
                Ok(Continue(())) => {}
                Err(Refusal::Unreadable) if address != start => {}
                Err(refusal) => return Err(refusal),
            }
        }
    }

    /// Whether a block must end with this instruction.
    pub fn ends_block(self, instruction: &Instruction) -> bool {
        // A store may change the very next instruction, so that one needs a check of its own.
        instruction.flow != Flow::Next
            || (self.trust == Trust::Checked && instruction.may_write_memory)
    }

    /// Lets a block's direct call clobber the flags, if its callee does and nothing in the block does.
    pub fn look_into_callee(self, program: &mut dyn ProgramMemory, block: &mut [Instruction]) {
        if let [body @ .., last] = block
            && let (Flow::Call(callee), Trust::Fixed) = (last.flow, self.trust)
            && body.iter().all(|it| it.overwrites != Overwrites::Flags)
            && self.overwrites_flags(program, callee)
        {
            last.overwrites = Overwrites::Flags;
        }
    }

    /// Whether the code at `address` is sure to overwrite the flags before it reads any.
    pub fn overwrites_flags(self, program: &mut dyn ProgramMemory, mut address: u64) -> bool {
        const LOOK_AHEAD: usize = 16;
        let mut left = LOOK_AHEAD;
        loop {
            let outlook = self.walk(program, address, |instruction| {
                left -= 1;
                match instruction.flow {
                    _ if instruction.overwrites == Overwrites::Flags => Break(Break(true)),
                    _ if left == 0 => Break(Break(false)),
                    Flow::Next if !instruction.reads_flags => Continue(()),
                    Flow::Jump(target) | Flow::Call(target) => Break(Continue(target)),
                    _ => Break(Break(false)),
                }
            });
            match outlook.unwrap_or(Break(false)) {
                Break(answer) => return answer,
                Continue(target) => address = target,
            }
        }
    }

    /// Reads from `offset` bytes into the instruction at `address`.
    fn read(
        self,
        program: &mut dyn ProgramMemory,
        address: u64,
        offset: usize,
        into: &mut [u8],
    ) -> Result<(), Refusal> {
        let at = address.wrapping_add(offset as u64);
        // Another thread may unmap checked code at any time, unless this one is about to run it.
        let may_read = self.trust == Trust::Fixed
            || address == self.entry
            || at / PAGE_BYTES == self.entry / PAGE_BYTES;
        let is_read = may_read && program.read_code(at, self.trust, into);
        is_read.then_some(()).ok_or(Refusal::Unreadable)
    }

    #[inline]
    fn check(
        self,
        program: &mut dyn ProgramMemory,
        instruction: &Instruction,
    ) -> Result<(), Refusal> {
        let address = instruction.address;
        match instruction.constant {
            _ if instruction.bytes() == CPUID && program.answers_cpuid() => {
                Err(Refusal::Untranslatable)
            }
            Some(constant) if rseq::is_announced(program, self.trust, address, constant) => {
                Err(Refusal::RestartableSequence)
            }
            _ => Ok(()),
        }
    }
}
