//! Running the translator's own instructions for a thread that has stopped among them.
//!
//! A signal can find a thread in the middle of a look-up, a call or an addition. Finishing that here
//! brings it to a place where it has the program's state. None of the program's instructions is emulated.

use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

use super::instruction::{MAX_LENGTH, gpr};
use super::registers::Registers;
use super::routines::Routines;
use crate::translate::host::StoppedThread;

const ZERO_FLAG: u64 = 1 << 6;
const OVERFLOW_FLAG: u64 = 1 << 11;
/// The flags that `lahf` and `sahf` move.
const LOW_FLAGS: u64 = 0xd5;

/// Runs the instruction at `rip`. `None`, with no register changed, if the translator writes none like it.
pub(crate) fn emulate(
    routines: &Routines,
    thread: &mut dyn StoppedThread,
    registers: &mut Registers,
) -> Option<()> {
    let mut bytes = [0; MAX_LENGTH];
    thread.read(registers.rip, &mut bytes).then_some(())?;
    let mut decoder = Decoder::try_with_ip(64, &bytes, registers.rip, DecoderOptions::NONE).ok()?;
    let instruction = decoder.decode();
    // Only a return pushes, and the program may return from a stack that it cannot write to.
    if instruction.mnemonic() == Mnemonic::Push {
        registers.rip = routines.look_up;
        return Some(());
    }
    let mut machine = Emulator {
        thread,
        registers: *registers,
        instruction,
    };
    machine.registers.rip = instruction.next_ip();
    machine.run()?;
    *registers = machine.registers;
    Some(())
}

struct Emulator<'a> {
    thread: &'a mut dyn StoppedThread,
    registers: Registers,
    instruction: Instruction,
}

impl Emulator<'_> {
    fn run(&mut self) -> Option<()> {
        let Registers { rax, eflags, .. } = self.registers;
        match self.instruction.mnemonic() {
            // The next check takes the sample.
            Mnemonic::Nop | Mnemonic::Js => {}
            Mnemonic::Mov | Mnemonic::Movzx => self.get(1).and_then(|value| self.set(0, value))?,
            Mnemonic::Lea => self.address(1).and_then(|address| self.set(0, address))?,
            Mnemonic::Add => {
                let sum = self.get(0)?.wrapping_add(self.get(1)?);
                // The flags of an addition to memory are dead, and the one to `al` adds 127.
                if self.instruction.op0_register() == Register::AL {
                    self.set_flags(OVERFLOW_FLAG, sum > 127);
                }
                self.set(0, sum)?;
            }
            // Code that has been unmapped is not what it was.
            Mnemonic::Cmp => {
                let bits = 8 * self.instruction.memory_size().size();
                let is_equal = self.get(0) == Some(self.get(1)? & ((1 << bits) - 1));
                self.set_flags(ZERO_FLAG, is_equal);
            }
            Mnemonic::Lahf => self.registers.rax = rax & !0xff00 | (eflags & 0xff) << 8,
            Mnemonic::Sahf => self.registers.eflags = eflags & !LOW_FLAGS | rax >> 8 & LOW_FLAGS,
            Mnemonic::Bswap => self.set(0, (self.registers.rcx as u32).swap_bytes().into())?,
            Mnemonic::Ret => self.registers.rip = self.pop()?,
            Mnemonic::Jmp => self.jump_if(true)?,
            Mnemonic::Jne => self.jump_if(eflags & ZERO_FLAG == 0)?,
            Mnemonic::Jrcxz => self.jump_if(self.registers.rcx == 0)?,
            Mnemonic::Loop => {
                self.registers.rcx = self.registers.rcx.wrapping_sub(1);
                self.jump_if(self.registers.rcx != 0)?;
            }
            _ if self.instruction.flow_control() == FlowControl::Next => {
                let is_set = holds(self.instruction.condition_code(), eflags)?;
                self.set(0, is_set.into())?;
            }
            _ => return None,
        }
        Some(())
    }

    fn jump_if(&mut self, is_taken: bool) -> Option<()> {
        if is_taken {
            self.registers.rip = self.get(0)?;
        }
        Some(())
    }

    fn pop(&mut self) -> Option<u64> {
        let top = self.registers.rsp;
        self.registers.rsp = top.wrapping_add(8);
        self.load(top, 8)
    }

    fn set_flags(&mut self, flags: u64, is_set: bool) {
        self.registers.eflags = self.registers.eflags & !flags | if is_set { flags } else { 0 };
    }

    fn get(&mut self, operand: u32) -> Option<u64> {
        match self.instruction.op_kind(operand) {
            OpKind::Register => {
                let register = self.instruction.op_register(operand);
                Some((*self.whole(register)? & bits_of(register)) >> shift_of(register))
            }
            OpKind::Memory => {
                let address = self.address(operand)?;
                self.load(address, self.instruction.memory_size().size())
            }
            OpKind::NearBranch64 => Some(self.instruction.near_branch64()),
            _ => self.instruction.try_immediate(operand).ok(),
        }
    }

    fn set(&mut self, operand: u32, value: u64) -> Option<()> {
        if self.instruction.op_kind(operand) == OpKind::Memory {
            let (address, size) = (
                self.address(operand)?,
                self.instruction.memory_size().size(),
            );
            let is_written = self.thread.write(address, value.to_le_bytes().get(..size)?);
            return is_written.then_some(());
        }
        let register = self.instruction.op_register(operand);
        let (bits, whole) = (bits_of(register), self.whole(register)?);
        // A write of 32 bits clears the others.
        let kept = if register.size() < 4 { !bits } else { 0 };
        *whole = *whole & kept | value << shift_of(register) & bits;
        Some(())
    }

    fn address(&mut self, operand: u32) -> Option<u64> {
        let instruction = self.instruction;
        instruction.virtual_address(operand, 0, |register, _, _| {
            match register.is_segment_register() {
                true => Some(0),
                false => self.whole(register).copied(),
            }
        })
    }

    fn load(&mut self, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        let is_read = self.thread.read(address, bytes.get_mut(..size)?);
        is_read.then_some(u64::from_le_bytes(bytes))
    }

    fn whole(&mut self, register: Register) -> Option<&mut u64> {
        let is_general = register.is_gpr();
        is_general.then(|| gpr(register.full_register()).of(&mut self.registers))
    }
}

/// `None` for an instruction that has no condition.
fn holds(condition: ConditionCode, flags: u64) -> Option<bool> {
    // iced numbers the conditions as the opcodes do, after a first one for "none".
    let number = (condition as usize).checked_sub(1)?;
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 != 0);
    let less = sign != overflow;
    let tests = [
        overflow,
        carry,
        zero,
        carry | zero,
        sign,
        parity,
        less,
        less | zero,
    ];
    Some(tests[number / 2] ^ (number % 2 == 1))
}

fn bits_of(register: Register) -> u64 {
    u64::MAX.unbounded_shr(64_u32.wrapping_sub(8 * register.size() as u32)) << shift_of(register)
}

fn shift_of(register: Register) -> u32 {
    if register == Register::CH { 8 } else { 0 }
}
