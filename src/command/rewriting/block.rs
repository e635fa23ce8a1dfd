//! Reading one block of the program, and writing its copy.

use std::mem;
use std::ops::ControlFlow::{Break, Continue};

use arrayvec::ArrayVec;

use super::code::{Code, MAX_BLOCK_INSTRUCTIONS};
use super::pairing::Pairing;
use crate::translate::assembler::{Gpr, Site};
use crate::translate::copying::{self, Addition, Place};
use crate::translate::fragment::Refusal;
use crate::translate::instruction::{Flow, Instruction, Overwrites};
use crate::translate::layout::Layout;
use crate::translate::program::{ProgramMemory, Trust};
use crate::translate::reading::Reading;
use crate::translate::scratch::Scratch;
use crate::translate::{lookup, source_check};

/// Instructions that run one after another. Only the last may be a branch.
pub(in crate::command) struct Block {
    pub trust: Trust,
    instructions: ArrayVec<Instruction, MAX_BLOCK_INSTRUCTIONS>,
}

/// What a block's copy is like.
pub(in crate::command) struct Copied {
    /// The first instruction that comes after the addition to its counter, if it has one.
    pub counted_from: Option<u8>,
    /// The jump that is taken if the source has changed. It leaves the check unfinished.
    pub stale: Option<Site>,
    pub ending: Ending,
}

/// How a copy goes on. Except for `Indirect`, the code that is written next runs next.
pub(in crate::command) enum Ending {
    /// That code must stand for this address.
    Only(u64),
    /// A `jcc`.
    Either {
        site: Site,
        taken: u64,
        next: u64,
    },
    /// `loop` or `jrcxz`.
    OnRcx {
        site: Site,
        taken: u64,
        next: u64,
    },
    Call {
        site: Site,
        callee: u64,
        next: u64,
    },
    Syscall {
        watched: Site,
        next: u64,
    },
    Indirect,
}

/// Where an instruction's copy lies, and how a thread that is there can be put back in the original.
#[derive(Clone, Copy)]
pub(in crate::command) struct CopiedInstruction {
    /// The distance from the start of all copies.
    pub start: u32,
    /// A jump has none if its target's copy comes next. Otherwise it has the first byte of the way there.
    pub length: u8,
    pub original_length: u8,
    pub expansion: Expansion,
}

/// What a copy may have changed by the time that its instruction faults.
#[derive(Clone, Copy)]
pub(in crate::command) enum Expansion {
    Plain,
    /// This register, whose value is in `saved_other`.
    Borrowing(Gpr),
    /// The scratch registers.
    Branch,
    /// It ends with the call, and then sets `rcx` to the original's end.
    Syscall,
}

impl Default for Block {
    fn default() -> Self {
        Self {
            trust: Trust::Fixed,
            instructions: ArrayVec::new(),
        }
    }
}

impl Block {
    /// Makes it the block at `address`. Fixed code that it holds already is not read again.
    pub fn read(&mut self, program: &mut dyn ProgramMemory, address: u64) -> Result<(), Refusal> {
        let start = self.instructions.first().map(|first| first.address);
        if (start, self.trust) == (Some(address), Trust::Fixed) {
            return Ok(());
        }
        self.instructions.clear();
        Reading::with_most_trust(address, |reading| {
            self.trust = reading.trust;
            let walked = reading.walk(program, address, |instruction| {
                self.instructions.push(*instruction);
                let is_last = reading.ends_block(instruction) || self.instructions.is_full();
                if is_last { Break(()) } else { Continue(()) }
            });
            reading.look_into_callee(program, &mut self.instructions);
            // What cannot be copied is refused only if the program gets there.
            if self.instructions.is_empty() {
                walked
            } else {
                Ok(())
            }
        })
    }

    pub fn len(&self) -> usize {
        self.instructions.len()
    }

    pub fn ends_in_branch(&self) -> bool {
        self.flow() != Flow::Next
    }

    /// Whether control may fail to go on at one of the addresses that the block names. Then its runs
    /// do not follow from those of other blocks.
    pub fn needs_counter(&self) -> bool {
        let goes_on = matches!(
            self.flow(),
            Flow::Next | Flow::Jump(_) | Flow::JumpIf { .. } | Flow::JumpOnRcx(_)
        );
        !goes_on || self.trust == Trust::Checked
    }

    /// Whether another copy costs less than a counted jump to the first.
    pub fn is_short_ending(&self) -> bool {
        const SHORT: usize = 10;
        let is_ending = matches!(self.flow(), Flow::Return { .. } | Flow::IndirectJump);
        is_ending && self.len() <= SHORT && self.trust == Trust::Fixed
    }

    fn flow(&self) -> Flow {
        self.instructions.last().map_or(Flow::Next, |it| it.flow)
    }
}

pub(in crate::command) struct Rewriter<'a> {
    pub layout: &'a Layout,
    pub pairing: &'a Pairing,
    /// Where the first of all copies lies.
    pub copies_start: u64,
}

impl Rewriter<'_> {
    /// Adds 1 to the counter, on the way to the block at `next`.
    pub fn count(&self, code: &mut Code, program: &mut dyn ProgramMemory, counter: u64, next: u64) {
        let reading = Reading {
            trust: Trust::Fixed,
            entry: next,
        };
        match reading.overwrites_flags(program, next) {
            true => copying::add(code, self.layout, &[one_more(counter)], Overwrites::Flags),
            false => self.count_keeping_flags(code, counter),
        }
    }

    /// It must come between two blocks.
    fn count_keeping_flags(&self, code: &mut Code, counter: u64) {
        let spare = Overwrites::Register(Gpr::R11);
        copying::add(code, self.layout, &[one_more(counter)], spare);
        code.load(Gpr::R11, self.layout.saved_r11);
    }

    /// Writes the copy, which uses `counter` if it needs one, and describes each instruction.
    pub fn copy(
        &self,
        code: &mut Code,
        block: &Block,
        counter: u64,
        described: &mut Vec<CopiedInstruction>,
    ) -> Result<Copied, Refusal> {
        let (layout, addition) = (self.layout, [one_more(counter)]);
        let mut copied = Copied {
            counted_from: block.needs_counter().then_some(0),
            stale: None,
            ending: Ending::Indirect,
        };
        let mut place = copied
            .counted_from
            .map(|_| Place::cheapest(&block.instructions).0);
        if block.trust == Trust::Checked {
            copied.stale = Some(source_check::begin(code, layout, &block.instructions));
            copying::add(code, layout, &addition, Overwrites::Flags);
            source_check::finish(code, layout);
            place = None;
        }
        match place {
            Some(Place::Before(first)) => copied.counted_from = Some(first as u8),
            // A call can still fault after its look-up, and must not have been counted by then.
            Some(Place::InLookup) if block.flow() != Flow::IndirectCall => {
                copied.counted_from = Some(block.len() as u8);
            }
            Some(_) => self.count_keeping_flags(code, counter),
            None => {}
        }
        let counts_last = copied.counted_from == Some(block.len() as u8);
        let mut unsaved = Scratch::default();
        for (position, instruction) in block.instructions.iter().enumerate() {
            // If it can, this comes before the comparison, which the CPU fuses with the jump.
            if position + 2 >= block.len() {
                mem::take(&mut unsaved).save(code, layout);
            }
            unsaved |= instruction.may_write;
            if place == Some(Place::Before(position)) {
                copying::add(code, layout, &addition, instruction.overwrites);
            }
            let start = code.here();
            let expansion;
            (expansion, copied.ending) =
                self.instruction(code, instruction, counts_last.then_some(&addition))?;
            described.push(CopiedInstruction {
                start: (start - self.copies_start) as u32,
                length: (code.here() - start) as u8,
                original_length: instruction.bytes().len() as u8,
                expansion,
            });
        }
        match block.flow() {
            Flow::Next => unsaved.save(code, layout),
            Flow::JumpOnRcx(_) => Scratch::RCX.save(code, layout),
            Flow::Syscall => Scratch::BOTH.save(code, layout),
            Flow::Call(_) | Flow::IndirectCall => self.pairing.return_point(code),
            Flow::Jump(_) | Flow::JumpIf { .. } | Flow::IndirectJump | Flow::Return { .. } => {}
        }
        Ok(copied)
    }

    #[inline]
    fn instruction(
        &self,
        code: &mut Code,
        instruction: &Instruction,
        in_lookup: Option<&[Addition; 1]>,
    ) -> Result<(Expansion, Ending), Refusal> {
        let (layout, next) = (self.layout, instruction.end());
        Ok(match instruction.flow {
            Flow::Next => {
                let borrowed = copying::relocate(code, layout, instruction)?;
                (
                    borrowed.map_or(Expansion::Plain, Expansion::Borrowing),
                    Ending::Only(next),
                )
            }
            Flow::Jump(target) => (Expansion::Plain, Ending::Only(target)),
            Flow::JumpIf {
                condition,
                target: taken,
            } => {
                let site = code.jump_later_if(condition);
                (Expansion::Plain, Ending::Either { site, taken, next })
            }
            Flow::JumpOnRcx(taken) => {
                let site =
                    copying::jump_on_rcx(code, instruction, |it| Scratch::RCX.save(it, layout));
                (Expansion::Plain, Ending::OnRcx { site, taken, next })
            }
            Flow::Call(callee) => {
                let site = self.pairing.call(code, next);
                (Expansion::Branch, Ending::Call { site, callee, next })
            }
            Flow::IndirectCall => {
                copying::load_target(code, layout, instruction)?;
                self.pairing.call_r11(code, next);
                (Expansion::Branch, Ending::Only(next))
            }
            Flow::IndirectJump | Flow::Return { .. } => {
                copying::load_target(code, layout, instruction)?;
                if let Some(addition) = in_lookup {
                    copying::add(code, layout, addition, Overwrites::Register(Gpr::RCX));
                }
                match instruction.flow {
                    Flow::Return { extra_bytes: 0 } => self.pairing.return_to_r11(code),
                    _ => lookup::jump_to_r11(code, layout),
                }
                (Expansion::Branch, Ending::Indirect)
            }
            Flow::Syscall => {
                let watched = copying::syscall(code, layout, instruction);
                (Expansion::Syscall, Ending::Syscall { watched, next })
            }
        })
    }
}

fn one_more(slot: u64) -> Addition {
    Addition { slot, amount: 1 }
}
