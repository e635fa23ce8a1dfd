//! Writing the copy of a block, and the additions that count it.

use std::mem;

use arrayvec::ArrayVec;

use super::assembler::Operand::{At, Based, Sum};
use super::assembler::{Assembler, SYSCALL_BYTES, Site, displacement};
use super::branches::{CHOSEN_ENTRY, Transfer};
use super::instruction::{Flow, Instruction, MAX_LENGTH, Purpose};
use super::probes::{Probe, ProbeWriter};
use super::registers::{Gpr, Registers, Saved, restore_scratch};
use super::routines::Routines;
use super::scratch::Scratch;
use super::source_check;
use crate::translate::host::{NoCopy, Trust};
use crate::translate::layout::{Area, Data, Slot, TableSize};
use crate::translate::weights::{Class, Operation};

pub(crate) const MAX_BLOCK_INSTRUCTIONS: usize = 32;
/// An instruction becomes at most 110 bytes, with the check of its source, and a block adds some.
pub(crate) const MAX_BLOCK_BYTES: usize = 110 * MAX_BLOCK_INSTRUCTIONS + 600;

#[derive(Clone, Copy)]
pub(crate) struct Addition {
    pub address: u64,
    pub amount: i32,
}

/// What a block's copy is like.
pub(crate) struct Copied {
    /// The first instruction that comes after the block's additions, if it counts itself.
    pub counted_from: Option<u8>,
    /// The jump that is taken if the source has changed. It leaves the check unfinished.
    pub stale: Option<Site>,
    /// Another, which is taken now and then.
    pub sample: Option<Site>,
    /// The jump that is taken if the logs are full, just before the last instruction.
    pub full_logs: Option<Site>,
    pub ending: Ending,
}

/// How a copy goes on. Except after `Indirect`, the code that is written next must stand for `next`.
pub(crate) enum Ending {
    Only {
        next: u64,
    },
    /// A conditional jump, which can be given the opposite of `condition` if it has one.
    Either {
        site: Site,
        condition: Option<u8>,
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
pub(crate) struct CopiedInstruction {
    /// The distance from the start of all copies.
    pub start: u32,
    /// In this many bytes from there, the instruction has not taken effect yet. The last of them starts
    /// what does its work. A direct jump has none if the copy of its target comes next.
    pub undone_bytes: u8,
    pub original_length: u8,
    pub operation: Operation,
    /// The number of the register that it puts aside first, or [`Self::BORROWS_NOTHING`].
    borrowed: u8,
}

impl CopiedInstruction {
    const BORROWS_NOTHING: u8 = u8::MAX;

    /// Gives a thread that is `offset` bytes into the copy the registers that it had before it.
    pub fn undo(self, offset: u64, data: Data, registers: &mut Registers) {
        if self.operation.class != Class::Plain {
            restore_scratch(data, registers);
        }
        if offset > 0 && self.borrowed != Self::BORROWS_NOTHING {
            *Gpr(self.borrowed).of(registers) = Saved::Borrowed.get(data);
        }
    }

    /// For the copy of a system call, how far into it the call itself starts.
    pub fn syscall_offset(self) -> u64 {
        u64::from(self.undone_bytes) - 1
    }

    /// Whether a thread that is `offset` bytes into the copy has just come out of the kernel.
    pub fn is_after_syscall(self, offset: u64) -> bool {
        self.operation.class == Class::Syscall && offset == self.syscall_offset() + SYSCALL_BYTES
    }

    /// Gives such a thread the registers that the original, which ends at `end`, would have left.
    pub fn finish_syscall(registers: &mut Registers, end: u64) {
        (registers.rip, registers.rcx) = (end, end);
    }
}

pub(crate) struct Emitter<'a> {
    pub code: &'a mut Assembler,
    pub routines: &'a Routines,
    pub tables: TableSize,
    pub return_points: TableSize,
    pub traces_calls: bool,
}

/// The copy of one instruction.
struct Emitted {
    /// The address of the one generated instruction at which it takes effect, if it has any code.
    effect: Option<u64>,
    borrowed: Option<Gpr>,
    ending: Ending,
}

impl Emitter<'_> {
    /// Makes additions between two blocks.
    pub fn count(&mut self, additions: &[Addition], may_clobber_flags: bool) {
        if may_clobber_flags {
            self.add_clobbering_flags(additions);
        } else {
            self.add_clobbering(Gpr::R11, additions);
            Scratch::R11.restore(self.code);
        }
    }

    /// Records a jump from one function to another.
    pub fn traced_jump(&mut self, target: u64) {
        self.code.mov_constant(Gpr::R11, target);
        self.record_jump();
        Scratch::BOTH.restore(self.code);
    }

    fn record_jump(&mut self) {
        if let Some(full_trace) = self.routines.for_calls(self.traces_calls).full_trace {
            self.code.record(Transfer::Jump, full_trace);
        }
    }

    /// Writes the copy of a block, which counts itself if it is given additions, and describes each of
    /// its instructions. Its probes are numbered from `first_probe` on.
    pub fn copy(
        &mut self,
        block: &[Instruction],
        (trust, takes_samples): (Trust, bool),
        mut additions: Option<&[Addition]>,
        (probes, first_probe): (&[Probe], u32),
        mut describe: impl FnMut(CopiedInstruction),
    ) -> Result<Copied, NoCopy> {
        let last = block.last().ok_or(NoCopy::Untranslatable)?;
        let mut copied = Copied {
            counted_from: None,
            stale: None,
            sample: None,
            full_logs: None,
            ending: Ending::Indirect,
        };
        if trust == Trust::Checked {
            let mut source = ArrayVec::<u8, { MAX_LENGTH * MAX_BLOCK_INSTRUCTIONS }>::new();
            source.extend(block.iter().flat_map(Instruction::bytes).copied());
            copied.stale = Some(source_check::begin(self.code, block[0].address, &source));
            copied.sample = takes_samples.then(|| source_check::sample(self.code));
            copied.counted_from = additions.map(|_| 0);
            self.add_clobbering_flags(additions.take().unwrap_or_default());
            source_check::finish(self.code);
        }
        let copies = self.code.layout.area(Area::Copies).start;
        let mut unsaved = Scratch::default();
        let mut probes = ProbeWriter::new(probes, first_probe);
        for (position, instruction) in block.iter().enumerate() {
            let is_last = position + 1 == block.len();
            let is_probed = probes.has_code_at(position, is_last);
            if is_probed {
                mem::take(&mut unsaved).save(self.code);
            }
            // If it can, this comes before the comparison, which the CPU fuses with the jump.
            if position + 2 >= block.len() {
                let changes_again = if instruction.flow == Flow::Next {
                    instruction.may_write
                } else {
                    Scratch::default()
                };
                mem::take(&mut unsaved)
                    .without(changes_again)
                    .save(self.code);
            }
            unsaved |= instruction.may_write;
            // The additions go where they cost least. A look-up has a register to spare afterwards.
            let mut in_lookup = &[][..];
            let is_place = instruction.overwrites_flags || instruction.flow != Flow::Next;
            if let Some(additions) = additions.take_if(|_| is_place) {
                copied.counted_from = Some(position as u8);
                match instruction.flow {
                    _ if instruction.overwrites_flags => self.add_clobbering_flags(additions),
                    Flow::IndirectJump | Flow::Return { .. } => {
                        (in_lookup, copied.counted_from) = (additions, Some(block.len() as u8));
                    }
                    Flow::Call(_) | Flow::Syscall => self.add_clobbering(Gpr::R11, additions),
                    _ => self.count(additions, false),
                }
            }
            if is_probed {
                copied.full_logs = probes.write(self.code, position, is_last.then_some(last));
            }
            let start = self.code.here();
            let emitted = self.instruction(instruction, in_lookup)?;
            copied.ending = emitted.ending;
            describe(CopiedInstruction {
                start: (start - copies) as u32,
                undone_bytes: emitted.effect.map_or(0, |effect| effect + 1 - start) as u8,
                original_length: instruction.bytes().len() as u8,
                operation: instruction.operation,
                borrowed: (emitted.borrowed).map_or(CopiedInstruction::BORROWS_NOTHING, |it| it.0),
            });
        }
        if last.flow == Flow::Next {
            unsaved.save(self.code);
        }
        Ok(copied)
    }

    #[inline]
    fn instruction(
        &mut self,
        instruction: &Instruction,
        in_lookup: &[Addition],
    ) -> Result<Emitted, NoCopy> {
        let next = instruction.end();
        let (mut effect, mut borrowed) = (self.code.here(), None);
        let returns = self.routines.returns(self.return_points);
        let ending = match instruction.flow {
            Flow::Next => {
                (effect, borrowed) = relocate(self.code, instruction)?;
                Ending::Only { next }
            }
            Flow::Jump(next) => {
                let ending = Ending::Only { next };
                return Ok(Emitted {
                    effect: None,
                    borrowed,
                    ending,
                });
            }
            Flow::JumpIf { condition, target } => Ending::Either {
                site: self.code.jump_later_if(condition),
                condition: Some(condition),
                taken: target,
                next,
            },
            Flow::JumpOnRcx(target) => Ending::Either {
                site: self.jump_on_rcx(instruction),
                condition: None,
                taken: target,
                next,
            },
            Flow::Call(callee) => {
                if self.traces_calls {
                    self.code.mov_constant(Gpr::R11, callee);
                    self.code.store(Slot::MissedTarget, Gpr::R11);
                }
                let site = self.code.with_return_point(returns, next, |code| {
                    code.mov_constant(Gpr::R11, next);
                    effect = code.here();
                    code.call_later()
                });
                Ending::Call { site, callee, next }
            }
            Flow::IndirectCall => {
                (_, borrowed) = self.load_target(instruction)?;
                if self.traces_calls {
                    self.code.store(Slot::MissedTarget, Gpr::R11);
                }
                self.code.with_return_point(returns, next, |code| {
                    code.look_up_callee(self.tables, next);
                    effect = code.here();
                    code.call_through(CHOSEN_ENTRY);
                });
                Ending::Only { next }
            }
            Flow::IndirectJump | Flow::Return { .. } => {
                (effect, borrowed) = self.load_target(instruction)?;
                self.add_clobbering(Gpr::RCX, in_lookup);
                match (instruction.flow, self.traces_calls) {
                    (Flow::Return { extra_bytes: 0 }, false) => self.code.finish_return(returns),
                    (Flow::Return { extra_bytes: 0 }, true) => self
                        .code
                        .jump(self.routines.traced_returns[self.return_points as usize]),
                    (Flow::Return { .. }, true) => self.code.jump(self.routines.traced_look_up),
                    _ => {
                        self.record_jump();
                        self.code.look_up_in(self.tables);
                    }
                }
                Ending::Indirect
            }
            Flow::Syscall => {
                let code = &mut *self.code;
                // The scratch registers are free, since the call overwrites them.
                code.movzx_byte(Gpr::RCX, Gpr::RAX);
                code.lea(Gpr::R11, At(code.layout.watched_syscalls()));
                code.movzx_byte(Gpr::RCX, Sum(Gpr::R11, Gpr::RCX, 0));
                let way_back = (self.routines.filter.is_some()).then(|| code.lea_later(Gpr::R11));
                let watched = code.jump_later_unless_rcx_is_zero();
                effect = code.here();
                way_back.inspect(|site| code.link(*site, effect));
                code.syscall();
                code.mov_constant(Gpr::RCX, next);
                Scratch::BOTH.save(code);
                Ending::Syscall { watched, next }
            }
        };
        Ok(Emitted {
            effect: Some(effect),
            borrowed,
            ending,
        })
    }

    /// Puts a branch's target in `r11`. Returns what [`relocate`] does.
    fn load_target(&mut self, branch: &Instruction) -> Result<(u64, Option<Gpr>), NoCopy> {
        let start = self.code.here();
        match branch.flow {
            Flow::Return { extra_bytes } => {
                self.code.pop(Gpr::R11);
                if extra_bytes > 0 {
                    self.code.lea(Gpr::RSP, Based(Gpr::RSP, extra_bytes.into()));
                }
            }
            _ => {
                let load = branch.target_load().ok_or(NoCopy::Untranslatable)?;
                return relocate(self.code, &load);
            }
        }
        Ok((start, None))
    }

    /// Returns the jump that is taken if the original is.
    fn jump_on_rcx(&mut self, instruction: &Instruction) -> Site {
        const SHORT_JUMP_BYTES: u8 = 2;
        let (mut bytes, length) = (*instruction.padded_bytes(), instruction.bytes().len());
        // Taken, it skips the short jump that skips the long one.
        bytes[length - 1] = SHORT_JUMP_BYTES;
        self.code.verbatim(&bytes, length);
        let taken = self.code.jump_over(|code| {
            Scratch::RCX.save(code);
            code.jump_later()
        });
        Scratch::RCX.save(self.code);
        taken
    }

    fn add_clobbering_flags(&mut self, additions: &[Addition]) {
        for addition in additions {
            self.code.add_to(At(addition.address), addition.amount);
        }
    }

    fn add_clobbering(&mut self, register: Gpr, additions: &[Addition]) {
        for &Addition { address, amount } in additions {
            self.code.mov(register, At(address));
            self.code.lea(register, Based(register, amount));
            self.code.store(At(address), register);
        }
    }
}

/// Copies an instruction so that a RIP-relative operand still means the same address. Returns where it
/// takes effect, and the register that it has put aside until then.
#[inline]
fn relocate(code: &mut Assembler, instruction: &Instruction) -> Result<(u64, Option<Gpr>), NoCopy> {
    let (start, length) = (code.here(), instruction.bytes().len());
    let Some(operand) = instruction.rip_operand else {
        code.verbatim(instruction.padded_bytes(), length);
        return Ok((start, None));
    };
    if code.reaches(operand.target) && !operand.is_narrow {
        let mut bytes = *instruction.padded_bytes();
        let moved = displacement(start + length as u64, operand.target);
        bytes[operand.displacement_at.into()..][..moved.len()].copy_from_slice(&moved);
        code.verbatim(&bytes, length);
        return Ok((start, None));
    }
    match operand.purpose {
        Purpose::Address(destination) => {
            code.mov_constant(destination, operand.target);
            Ok((start, None))
        }
        Purpose::Load(Gpr::RAX) => {
            code.load_rax(operand.target);
            Ok((start, None))
        }
        Purpose::Load(destination) => {
            // The handler of a fault must see what the register held.
            code.store(Saved::Borrowed, destination);
            code.mov_constant(destination, operand.target);
            let effect = code.here();
            code.mov(destination, Based(destination, 0));
            Ok((effect, Some(destination)))
        }
        Purpose::Other => {
            let based = instruction.based_on_spare_register(operand);
            let (based, base) = based.ok_or(NoCopy::Untranslatable)?;
            code.store(Saved::Borrowed, base);
            code.mov_constant(base, operand.target);
            let effect = code.here();
            code.verbatim(based.padded_bytes(), length);
            code.mov(base, Saved::Borrowed);
            Ok((effect, Some(base)))
        }
    }
}
