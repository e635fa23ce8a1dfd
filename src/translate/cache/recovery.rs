//! From a thread's registers anywhere in its cache to those that the program would have.

use allocator_api2::alloc::Allocator;

use super::contents::Contents;
use super::exits::{CodeRequest, Exit, Need};
use super::index::InstructionId;
use crate::translate::arch::{CopiedInstruction, Registers, ReservedExit, emulate};
use crate::translate::host::StoppedThread;
use crate::translate::layout::{Area, Data, Slot};

/// Far more generated instructions than lie between any two of the program's.
const MAX_STEPS: usize = 100_000;

/// Where a thread is, in the program's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    Before(InstructionId),
    AfterSyscall,
    InTrap(Exit),
}

pub(crate) struct Recovered {
    /// The program's registers.
    pub registers: Registers,
    pub position: Position,
    /// The program's signal mask, if the trap has replaced it.
    pub mask: Option<u64>,
    /// Whether the thread had stopped in the copy of one of the program's instructions. A fault
    /// anywhere else is one that the program would not have had.
    pub was_in_instruction: bool,
}

impl<A: Allocator> Contents<A> {
    /// Why the thread is in its trap. `None` if it is for a reason of the host's.
    pub fn exit(&self, data: Data) -> Option<Exit> {
        let number = data.get(Slot::Exit) as u32;
        let need = match number {
            _ if number == ReservedExit::MissedJump as u32 => Need::IndirectJump,
            _ if number == ReservedExit::MissedCall as u32 => Need::IndirectCall,
            _ if number == ReservedExit::FullTrace as u32 => Need::Start,
            _ if number == ReservedExit::Protected as u32 => Need::StartAfterProtection,
            _ => return self.exits.get(number),
        };
        let address = data.get(Slot::MissedTarget);
        Some(Exit::To(CodeRequest { address, need }))
    }

    pub fn recover(
        &self,
        data: Data,
        thread: &mut dyn StoppedThread,
        actual: &mut Registers,
    ) -> Option<Recovered> {
        let (trap, mut mask) = (&self.routines.trap, None);
        for step in 0..MAX_STEPS {
            let mut registers = *actual;
            let filter = (self.routines.filter.as_ref()).filter(|it| it.code.contains(&actual.rip));
            let position = if filter.is_some() || self.routines.protect == Some(actual.rip) {
                filter.inspect(|it| it.undo(&mut registers, data));
                let exit @ Exit::Syscall(call) = self.exit(data)? else {
                    return None;
                };
                registers.rip = self.index.address_of(call);
                Position::InTrap(exit)
            } else if trap.holds(actual.rip) {
                mask = trap.undo(&mut registers, data).or(mask);
                // The exit of a request that has been answered may have gone to another by now.
                if let Some(rip) = trap.answer(actual.rip, data) {
                    *actual = Registers { rip, ..registers };
                    continue;
                }
                let exit = self.exit(data)?;
                registers.rip = match exit {
                    Exit::To(request) => request.address,
                    Exit::Syscall(call) => self.index.address_of(call),
                };
                Position::InTrap(exit)
            } else if let Some(position) = self.undo_instruction(data, &mut registers) {
                position
            } else if self.layout.range().contains(&actual.rip) && !trap.is_dispatching(actual.rip)
            {
                emulate(&self.routines, thread, actual)?;
                continue;
            } else {
                return None;
            };
            return Some(Recovered {
                registers,
                position,
                mask,
                was_in_instruction: step == 0 && !matches!(position, Position::InTrap(_)),
            });
        }
        None
    }

    /// `None`, with nothing changed, unless the thread is at one of the program's instructions.
    fn undo_instruction(&self, data: Data, registers: &mut Registers) -> Option<Position> {
        let distance = (registers.rip).checked_sub(self.layout.area(Area::Copies).start)?;
        let id = self.index.instruction_at(distance)?;
        let copy = self.index.instructions[id.0 as usize];
        let offset = distance - u64::from(copy.start);
        if offset < copy.undone_bytes.into() {
            copy.undo(offset, data, registers);
            registers.rip = self.index.address_of(id);
            Some(Position::Before(id))
        } else if copy.is_after_syscall(offset) {
            // The kernel may yet move the thread back to make the call again, so it goes no further.
            let end = self.index.address_of(id) + u64::from(copy.original_length);
            CopiedInstruction::finish_syscall(registers, end);
            Some(Position::AfterSyscall)
        } else {
            None
        }
    }

    /// Counts that the thread will not go on from `position`. False if there is no memory for that.
    pub fn leave(&mut self, data: Data, position: Position) -> bool {
        let amount = match position {
            Position::Before(id) | Position::InTrap(Exit::Syscall(id)) => self.index.interrupt(id),
            Position::InTrap(Exit::To(CodeRequest {
                need: Need::Resume(id),
                ..
            })) => {
                self.empty_logs(data);
                self.index.interrupt(id)
            }
            Position::InTrap(Exit::To(CodeRequest {
                need: Need::Jump(_, from),
                ..
            })) => (from.block).map_or(Some(Default::default()), |id| self.index.depart(id)),
            Position::InTrap(Exit::To(_)) | Position::AfterSyscall => return true,
        };
        amount.map(|it| data.add_to_totals(it.into())).is_some()
    }
}
