//! The routine that a command's watched system calls go to.
//!
//! It answers `clock_gettime` from the board, sends calls that need no stop back to their copy, and
//! goes on to the trap with the rest. It has no effect that cannot be repeated, so a thread that is
//! stopped in it is put back before its call, like one in the trap.

use std::ffi::{c_int, c_long};
use std::ops::Range;

use super::assembler::Operand::{At, Based, Sum};
use super::assembler::{Assembler, NOT_EQUAL, Operand, SYSCALL_BYTES, Site};
use super::registers::{Gpr, Registers, Saved, restore_scratch};
use super::trap::Trap;
use crate::translate::board::{Common, FIRST_LINE, Field, LINE_BYTES, Seat};
use crate::translate::layout::{Data, EXACT_SYSCALLS, FutexStop, Slot};

// The low four bits of the opcodes of conditional jumps.
const BELOW: u8 = 2;
const ABOVE_OR_EQUAL: u8 = 3;
const EQUAL: u8 = 4;
const GREATER_OR_EQUAL: u8 = 13;

/// The flags that `lahf` moves, and the one that `seto` does.
const LOW_FLAGS: u64 = 0xd5;
const OVERFLOW_BIT: u32 = 11;

const SAVED: [(Saved, Gpr); 2] = [(Saved::Rax, Gpr::RAX), (Saved::Rdx, Gpr::RDX)];

/// What the routine is made for.
#[derive(Clone, Copy)]
pub(crate) struct ClockReads {
    pub monotonic_clocks: &'static [c_int],
    /// With no seat, every read of a counting clock stops.
    pub seat: Option<Seat>,
}

/// Addresses in that code.
#[derive(Clone)]
pub(crate) struct SyscallFilter {
    pub code: Range<u64>,
    /// Where the registers have been saved, and where the flags have been.
    saved: u64,
    flags_saved: u64,
}

/// The jumps to each way out of the routine.
#[derive(Default)]
struct FilterExits {
    to_trap: Vec<Site>,
    to_worker: Vec<Site>,
    to_kernel: Vec<Site>,
    /// With the reading in `rax`.
    to_answer: Vec<Site>,
}

impl SyscallFilter {
    /// The code expects the address of the copy's `syscall` in `r11`.
    pub(super) fn generate(code: &mut Assembler, reads: ClockReads, trap: &Trap) -> Self {
        let start = code.here();
        code.store(Saved::Rip, Gpr::R11);
        for (slot, register) in SAVED {
            code.store(slot, register);
        }
        let saved = code.here();
        code.lahf();
        code.seto_al();
        code.store(Saved::Flags, Gpr::RAX);
        let flags_saved = code.here();

        let mut exits = FilterExits::default();
        code.compare(Slot::StopsAtEveryCall, &[0]);
        exits.to_trap.push(code.jump_later_if(NOT_EQUAL));
        pass_unwatched(code, &mut exits);
        for_call(code, libc::SYS_clock_gettime, |code| {
            read(code, reads, &mut exits)
        });
        pass_harmless(code, &mut exits);

        for (sites, entrance) in [
            (exits.to_trap, trap.without_worker),
            (exits.to_worker, trap.start),
        ] {
            arrive(code, sites);
            restore(code);
            code.jump(entrance);
        }

        arrive(code, exits.to_kernel);
        restore(code);
        code.jump_through(Saved::Rip);

        arrive(code, exits.to_answer);
        code.mov_constant(Gpr::RDX, 0);
        code.mov_constant(Gpr::RCX, 1_000_000_000);
        code.div(Gpr::RCX);
        // These may fault, and then the kernel is left to refuse the call.
        code.store(Based(Gpr::RSI, 0), Gpr::RAX);
        code.store(Based(Gpr::RSI, 8), Gpr::RDX);
        restore(code);
        code.mov_constant(Gpr::RAX, 0);
        code.mov(Gpr::RCX, Saved::Rip);
        code.lea(Gpr::RCX, Based(Gpr::RCX, SYSCALL_BYTES as i32));
        code.mov_constant(Gpr::R11, 0);
        code.jump_through(Gpr::RCX);
        Self {
            code: start..code.here(),
            saved,
            flags_saved,
        }
    }

    /// Gives a thread that is in the routine the program's registers again, but for `rip`.
    pub fn undo(&self, registers: &mut Registers, data: Data) {
        restore_scratch(data, registers);
        if registers.rip >= self.saved {
            for (slot, register) in SAVED {
                *register.of(registers) = slot.get(data);
            }
        }
        if registers.rip >= self.flags_saved {
            let [overflow, low, ..] = Saved::Flags.get(data).to_le_bytes().map(u64::from);
            registers.eflags &= !(LOW_FLAGS | 1 << OVERFLOW_BIT);
            registers.eflags |= low & LOW_FLAGS | (overflow & 1) << OVERFLOW_BIT;
        }
    }

    /// Has a thread that is at the `syscall` of a copy go on as the routine does after an answer.
    pub fn skip_call(registers: &mut Registers) {
        registers.rip += SYSCALL_BYTES;
        (registers.rax, registers.r11) = (0, 0);
    }
}

fn compare_number(code: &mut Assembler, number: c_long) {
    code.compare(Saved::Rax, &(number as u32).to_le_bytes());
}

fn jump_if_equal(code: &mut Assembler, register: Gpr, value: c_int) -> Site {
    code.compare(register, &value.to_le_bytes());
    code.jump_later_if(EQUAL)
}

fn arrive(code: &mut Assembler, sites: impl IntoIterator<Item = Site>) {
    sites.into_iter().for_each(|it| code.link(it, code.here()));
}

fn restore(code: &mut Assembler) {
    code.mov(Gpr::RAX, Saved::Flags);
    code.add_to_al(127);
    code.sahf();
    for (slot, register) in SAVED {
        code.mov(register, slot);
    }
}

/// Writes code that only the call with this number runs. That code must end in a jump.
fn for_call(code: &mut Assembler, number: c_long, write: impl FnOnce(&mut Assembler)) {
    compare_number(code, number);
    let is_other_call = code.jump_later_if(NOT_EQUAL);
    write(code);
    arrive(code, [is_other_call]);
}

/// Lets the calls go that share only a low byte with a watched one.
fn pass_unwatched(code: &mut Assembler, exits: &mut FilterExits) {
    compare_number(code, EXACT_SYSCALLS as c_long);
    exits.to_trap.push(code.jump_later_if(ABOVE_OR_EQUAL));
    code.mov(Gpr::RAX, Saved::Rax);
    code.movzx_word(Gpr::RAX, Gpr::RAX);
    code.lea(Gpr::RCX, At(code.layout.exactly_watched_syscalls()));
    code.compare(Sum(Gpr::RCX, Gpr::RAX, 0), &[0]);
    exits.to_kernel.push(code.jump_later_if(EQUAL));
}

/// Lets an `open` for reading go, an `mmap` of new data, and most operations of `futex`. Most other changes
/// to the mappings are harmless too, but only a worker can tell.
fn pass_harmless(code: &mut Assembler, exits: &mut FilterExits) {
    const WRITING: c_int = libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC;
    let replaces_or_runs = [(Gpr::R10, libc::MAP_FIXED), (Gpr::RDX, libc::PROT_EXEC)];
    for (number, flags_that_stop) in [
        (libc::SYS_open, &[(Gpr::RSI, WRITING)][..]),
        (libc::SYS_openat, &[(Gpr::RDX, WRITING)]),
        (libc::SYS_mmap, &replaces_or_runs),
    ] {
        for_call(code, number, |code| {
            for &(argument, flags) in flags_that_stop {
                code.mov_constant(Gpr::RAX, flags as u64);
                code.and(Gpr::RAX, argument);
                match number {
                    libc::SYS_mmap => &mut exits.to_worker,
                    _ => &mut exits.to_trap,
                }
                .push(code.jump_later_if(NOT_EQUAL));
            }
            exits.to_kernel.push(code.jump_later());
        });
    }
    for number in [
        libc::SYS_munmap,
        libc::SYS_mremap,
        libc::SYS_mprotect,
        libc::SYS_madvise,
    ] {
        compare_number(code, number);
        exits.to_worker.push(code.jump_later_if(EQUAL));
    }
    compare_number(code, libc::SYS_futex);
    exits.to_trap.push(code.jump_later_if(NOT_EQUAL));
    code.mov_constant(Gpr::RAX, 0xff);
    code.and(Gpr::RAX, Gpr::RSI);
    code.lea(Gpr::RCX, At(code.layout.watched_futexes()));
    code.compare(Sum(Gpr::RCX, Gpr::RAX, 0), &[FutexStop::WithTimeout as u8]);
    exits.to_kernel.push(code.jump_later_if(BELOW));
    exits.to_trap.push(code.jump_later_if(NOT_EQUAL));
    code.and(Gpr::R10, Gpr::R10);
    exits.to_kernel.push(code.jump_later_if(EQUAL));
    exits.to_trap.push(code.jump_later());
}

/// Chooses by the clock's number, which is in `rdi`.
fn read(code: &mut Assembler, reads: ClockReads, exits: &mut FilterExits) {
    let mut choose = |clocks: &[c_int]| {
        Vec::from_iter(clocks.iter().map(|it| jump_if_equal(code, Gpr::RDI, *it)))
    };
    let monotonic = choose(reads.monotonic_clocks);
    let thread = choose(&[libc::CLOCK_THREAD_CPUTIME_ID]);
    let process = choose(&[libc::CLOCK_PROCESS_CPUTIME_ID]);
    // A negative number names the CPU time of some task.
    code.compare(Gpr::RDI, &0_i32.to_le_bytes());
    exits.to_kernel.push(code.jump_later_if(GREATER_OR_EQUAL));
    exits.to_trap.push(code.jump_later());
    let Some(seat) = reads.seat else {
        return exits.to_trap.extend([monotonic, thread, process].concat());
    };
    let board = code.layout.board().start;
    let common = |word: Common| At(board + word.offset());
    let own = |field: Field| At(board + field.offset(seat.line));
    let count_of_thread = |code: &mut Assembler| {
        code.mov(Gpr::RAX, own(Field::Total));
        code.sub(Gpr::RAX, own(Field::ThreadBase));
    };

    arrive(code, thread);
    count_of_thread(code);
    exits.to_answer.push(code.jump_later());

    arrive(code, process);
    sum_lines(code, |code| {
        code.compare(
            in_line(Field::Process),
            &(seat.process as u32).to_le_bytes(),
        );
        let is_foreign = code.jump_later_if(NOT_EQUAL);
        code.add(Gpr::RDX, in_line(Field::Total));
        code.sub(Gpr::RDX, in_line(Field::ProcessBase));
        arrive(code, [is_foreign]);
    });
    raise(code, board + Field::ProcessMaximum.offset(seat.process));
    exits.to_answer.push(code.jump_later());

    arrive(code, monotonic);
    code.compare(common(Common::MustStop), &[0]);
    exits.to_trap.push(code.jump_later_if(NOT_EQUAL));
    if seat.is_per_thread {
        count_of_thread(code);
        code.add(Gpr::RAX, own(Field::Offset));
    } else {
        sum_lines(code, |code| code.add(Gpr::RDX, in_line(Field::Total)));
        raise(code, board + Common::Maximum.offset());
        code.add(Gpr::RAX, common(Common::Offset));
    }
    exits.to_answer.push(code.jump_later());
}

/// A field of the line that `rcx` points to.
fn in_line(field: Field) -> Operand {
    Based(Gpr::RCX, field.offset(0) as i32)
}

/// Runs the code that `add` writes for each line, to make a sum in `rdx`.
fn sum_lines(code: &mut Assembler, add: impl FnOnce(&mut Assembler)) {
    let board = code.layout.board().start;
    code.lea(Gpr::RCX, At(board + FIRST_LINE * LINE_BYTES));
    code.lea(Gpr::R11, At(board));
    code.add(Gpr::R11, At(board + Common::UsedBytes.offset()));
    code.mov_constant(Gpr::RDX, 0);
    let next_line = code.here();
    add(code);
    code.lea(Gpr::RCX, Based(Gpr::RCX, LINE_BYTES as i32));
    code.cmp(Gpr::RCX, Gpr::R11);
    let has_more = code.jump_later_if(BELOW);
    code.link(has_more, next_line);
}

/// Raises the word at `maximum` to `rdx`, and leaves the greater of the two in `rax`.
fn raise(code: &mut Assembler, maximum: u64) {
    code.mov(Gpr::RAX, At(maximum));
    let again = code.here();
    code.cmp(Gpr::RAX, Gpr::RDX);
    let is_higher = code.jump_later_if(ABOVE_OR_EQUAL);
    code.lock_cmpxchg(At(maximum), Gpr::RDX);
    let has_changed = code.jump_later_if(NOT_EQUAL);
    code.link(has_changed, again);
    code.mov(Gpr::RAX, Gpr::RDX);
    arrive(code, [is_higher]);
}
