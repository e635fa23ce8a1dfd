//! Runs a stopped thread's simple instructions in the tracer, on a copy of its registers.
//!
//! A single step traps, which in a virtual machine costs as much as tens of instructions do here. The CPU
//! still does the arithmetic, since each instruction runs from a stub that holds its own bytes. Whatever
//! might fault is left to the guest, so that its signals and its counts of page faults stay true.

use std::arch::asm;
use std::collections::{HashMap, HashSet};
use std::io::{IoSlice, IoSliceMut};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use libc::user_regs_struct;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use nix::sys::ptrace::{self, regset::NT_PRFPREG};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::operation::{self, Operation, Template};

const PAGE_BYTES: u64 = 4096;
const ARENA_BYTES: usize = 64 << 20;
const STATUS_FLAGS: u64 = 0x8d5;
const RSP: usize = 4;

/// What a stub works on. It has the arena's first page.
#[repr(C, align(16))]
struct Frame {
    operand: [u8; 16],
    /// In the order of their encodings.
    general: [u64; 16],
    flags: u64,
    stub: u64,
    vectors: [u32; 64],
}

/// What the proxy has learnt about one process.
#[derive(Default)]
pub struct AddressSpace {
    /// Code from files, which is taken not to change while it is mapped.
    fixed_code: Option<Vec<Range<u64>>>,
    operations: HashMap<u64, Option<(Instruction, Operation)>>,
    /// The pages that the guest itself has loaded from or, with `true`, stored to.
    touched: HashSet<(u64, bool)>,
}

impl AddressSpace {
    /// For when the guest may have changed its mappings, so that the next accesses can fault again.
    pub fn forget_pages(&mut self) {
        self.touched.clear();
    }

    pub fn unmap(&mut self, range: &Range<u64>) {
        let overlaps = |code: &Range<u64>| code.start < range.end && range.start < code.end;
        if self.fixed_code.iter().flatten().any(overlaps) {
            *self = Self::default();
        }
    }

    fn is_fixed(&mut self, thread: Pid, address: u64) -> bool {
        let range_of = |line: &str| {
            let (start, end) = line.split_once(" r-xp ")?.0.split_once('-')?;
            let hex = |digits| u64::from_str_radix(digits, 16).ok();
            line.contains('/').then_some(hex(start)?..hex(end)?)
        };
        let code = self.fixed_code.get_or_insert_with(|| {
            let maps = std::fs::read_to_string(format!("/proc/{thread}/maps"));
            Vec::from_iter(maps.unwrap_or_default().lines().filter_map(range_of))
        });
        code.iter().any(|range| range.contains(&address))
    }

    /// Loads or stores `bytes`, unless the guest has yet to do the like on that page.
    fn access(&mut self, thread: Pid, address: u64, bytes: &mut [u8], stores: bool) -> Option<()> {
        let len = bytes.len();
        let is_on_one_page = address % PAGE_BYTES + len as u64 <= PAGE_BYTES;
        if !is_on_one_page || self.touched.insert((address / PAGE_BYTES, stores)) {
            return None;
        }
        let remote = [RemoteIoVec {
            base: address as usize,
            len,
        }];
        let done = match stores {
            true => process_vm_writev(thread, &[IoSlice::new(bytes)], &remote),
            false => process_vm_readv(thread, &mut [IoSliceMut::new(bytes)], &remote),
        };
        (done == Ok(len)).then_some(())
    }
}

/// A stopped thread's registers, as far as the proxy has run it.
pub struct Registers {
    thread: Pid,
    pub general: user_regs_struct,
    /// Fetched when an instruction first needs them.
    vectors: Option<libc::user_fpregs_struct>,
    has_changed: bool,
}

impl Registers {
    pub fn of(thread: Pid) -> nix::Result<Self> {
        Ok(Self {
            thread,
            general: ptrace::getregs(thread)?,
            vectors: None,
            has_changed: false,
        })
    }

    pub fn write_back(self) -> nix::Result<()> {
        if let Some(vectors) = self.vectors {
            ptrace::setregset::<NT_PRFPREG>(self.thread, vectors)?;
        }
        match self.has_changed {
            true => ptrace::setregs(self.thread, self.general),
            false => Ok(()),
        }
    }

    #[rustfmt::skip]
    fn by_encoding(&mut self) -> [&mut u64; 16] {
        let user_regs_struct {
            rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, ..
        } = &mut self.general;
        [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15]
    }
}

/// Executable memory: the frame, and then the stubs. A stub runs on the guest's stack pointer, so the
/// thread that uses a proxy must block all signals.
pub struct Proxy {
    arena: NonNull<Frame>,
    used: usize,
}

impl Proxy {
    pub fn new() -> nix::Result<Self> {
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE | ProtFlags::PROT_EXEC;
        let length = NonZeroUsize::new(ARENA_BYTES).unwrap();
        // SAFETY: a new anonymous mapping aliases nothing.
        let arena = unsafe { mmap_anonymous(None, length, protection, MapFlags::MAP_PRIVATE) }?;
        Ok(Self {
            arena: arena.cast(),
            used: PAGE_BYTES as usize,
        })
    }

    fn frame(&mut self) -> &mut Frame {
        // SAFETY: the arena starts with room for a frame, for which any bytes are valid.
        unsafe { self.arena.as_mut() }
    }

    /// Runs the thread's next instruction, whose bytes `fetch` gives. `None` leaves everything as it was.
    pub fn run(
        &mut self,
        registers: &mut Registers,
        space: &mut AddressSpace,
        fetch: impl FnOnce() -> Vec<u8>,
    ) -> Option<()> {
        let (thread, regs) = (registers.thread, registers.general);
        // On its way out of a system call, the kernel may still rewind the thread to restart it.
        if regs.orig_rax != u64::MAX || !space.is_fixed(thread, regs.rip) {
            return None;
        }
        let decode = || operation::decode(&fetch(), regs.rip, |it| self.assemble(it));
        let (instruction, operation) = (*space.operations.entry(regs.rip).or_insert_with(decode))?;

        let mut general = registers.by_encoding().map(|it| *it);
        let value_of = |register: Register, _, _| match register {
            Register::FS => Some(regs.fs_base),
            Register::GS => None,
            _ if register.is_segment_register() => Some(0),
            _ => Some(general[register.number()]),
        };
        let operand = instruction
            .op_kinds()
            .position(|kind| kind == OpKind::Memory);
        let address = operand.and_then(|it| instruction.virtual_address(it as u32, 0, value_of));
        let mut word = |address, value: Option<u64>| {
            let mut bytes = value.unwrap_or(0).to_le_bytes();
            space.access(thread, address, &mut bytes, value.is_some())?;
            Some(u64::from_le_bytes(bytes))
        };
        let (first, mut next) = (instruction.op0_register().number(), instruction.next_ip());
        match operation {
            Operation::Nothing => {}
            Operation::Lea if instruction.has_segment_prefix() => return None,
            Operation::Lea if instruction.op0_register().is_gpr32() => {
                general[first] = u64::from(address? as u32)
            }
            Operation::Lea => general[first] = address?,
            Operation::Push => {
                word(regs.rsp - 8, Some(general[first]))?;
                general[RSP] -= 8;
            }
            Operation::Pop => {
                general[RSP] += 8;
                general[first] = word(regs.rsp, None)?;
            }
            Operation::Return => {
                general[RSP] += 8;
                next = word(regs.rsp, None)?;
            }
            Operation::Jump | Operation::Call => {
                next = match instruction.op0_kind() {
                    OpKind::Register => general[first],
                    OpKind::Memory => word(address?, None)?,
                    _ => instruction.near_branch_target(),
                };
                if matches!(operation, Operation::Call) {
                    word(regs.rsp - 8, Some(instruction.next_ip()))?;
                    general[RSP] -= 8;
                }
            }
            Operation::Branch { stub } => {
                self.call(stub, general, regs.eflags);
                if self.frame().operand[0] != 0 {
                    next = instruction.near_branch_target();
                }
            }
            Operation::Copy {
                stub,
                loads,
                stores,
            } => {
                let size = instruction.memory_size().size();
                // Most 16-byte operands must be aligned, though not those of the unaligned moves.
                let may_be_unaligned =
                    matches!(instruction.mnemonic(), Mnemonic::Movups | Mnemonic::Movdqu);
                if size == 16 && !may_be_unaligned && address? % 16 != 0 {
                    return None;
                }
                if loads {
                    space.access(thread, address?, &mut self.frame().operand[..size], false)?;
                }
                let mut vectors = None;
                if (0..instruction.op_count()).any(|it| instruction.op_register(it).is_xmm()) {
                    let fetched = || ptrace::getregset::<NT_PRFPREG>(thread).ok();
                    self.frame().vectors = vectors
                        .insert(registers.vectors.or_else(fetched)?)
                        .xmm_space;
                }
                self.call(stub, general, regs.eflags);
                let frame = self.frame();
                if stores {
                    space.access(thread, address?, &mut frame.operand[..size], true)?;
                }
                if let Some(mut vectors) = vectors {
                    vectors.xmm_space = frame.vectors;
                    registers.vectors = Some(vectors);
                }
                general = frame.general;
                registers.general.eflags = regs.eflags & !STATUS_FLAGS | frame.flags & STATUS_FLAGS;
            }
        }
        for (register, value) in registers.by_encoding().into_iter().zip(general) {
            *register = value;
        }
        (registers.general.rip, registers.has_changed) = (next, true);
        Some(())
    }

    /// Appends a stub that runs the template with the frame's stack pointer, and returns its address.
    fn assemble(&mut self, template: Template<'_>) -> Option<u64> {
        const XCHG_RSP: [u8; 3] = [0x48, 0x87, 0x25];
        const RET: u8 = 0xc3;
        let saved_rsp = std::mem::offset_of!(Frame, general) + 8 * RSP;
        let mut code = Vec::new();
        let mut put = |head: &[u8], offset_in_frame: usize, tail: Option<&[u8]>| {
            code.extend(head);
            if let Some(tail) = tail {
                let end = self.used + code.len() + 4 + tail.len();
                code.extend((offset_in_frame as i32 - end as i32).to_le_bytes());
                code.extend(tail);
            }
        };
        put(&XCHG_RSP, saved_rsp, Some(&[]));
        put(
            &template.head,
            std::mem::offset_of!(Frame, operand),
            template.tail,
        );
        put(&XCHG_RSP, saved_rsp, Some(&[]));
        code.push(RET);
        if self.used + code.len() > ARENA_BYTES {
            return None;
        }
        // SAFETY: the arena has room, and nothing refers to that part of it.
        let stub = unsafe {
            let stub = self.arena.cast::<u8>().add(self.used).as_ptr();
            stub.copy_from(code.as_ptr(), code.len());
            stub
        };
        self.used += code.len();
        Some(stub as u64)
    }

    /// Runs a stub on these registers and the frame's vectors, and leaves the results in the frame.
    fn call(&mut self, stub: u64, general: [u64; 16], flags: u64) {
        let frame = self.frame();
        (frame.stub, frame.general, frame.flags) = (stub, general, flags & STATUS_FLAGS);
        // SAFETY: a stub touches only registers and the frame, cannot fault, and puts `rsp` back.
        // All other registers are restored here or declared as clobbered.
        unsafe {
            asm!(
                "push rbx", "push rbp", "push rax", "push qword ptr [rax + {stub}]",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movups xmm\\n, [rax + {vectors} + 16 * \\n]",
                ".endr",
                ".irp n, 8,9,10,11,12,13,14,15", "mov r\\n, [rax + {general} + 8 * \\n]", ".endr",
                "mov rcx, [rax + {general} + 8]", "mov rdx, [rax + {general} + 16]",
                "mov rbx, [rax + {general} + 24]", "mov rbp, [rax + {general} + 40]",
                "mov rsi, [rax + {general} + 48]", "mov rdi, [rax + {general} + 56]",
                "push qword ptr [rax + {flags}]", "popfq",
                "mov rax, [rax + {general}]",
                "call qword ptr [rsp]",
                "mov [rsp], rax", "mov rax, [rsp + 8]",
                "pushfq", "pop qword ptr [rax + {flags}]", "pop qword ptr [rax + {general}]",
                "mov [rax + {general} + 8], rcx", "mov [rax + {general} + 16], rdx",
                "mov [rax + {general} + 24], rbx", "mov [rax + {general} + 40], rbp",
                "mov [rax + {general} + 48], rsi", "mov [rax + {general} + 56], rdi",
                ".irp n, 8,9,10,11,12,13,14,15", "mov [rax + {general} + 8 * \\n], r\\n", ".endr",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movups [rax + {vectors} + 16 * \\n], xmm\\n",
                ".endr",
                "pop rax", "pop rbp", "pop rbx",
                general = const std::mem::offset_of!(Frame, general),
                flags = const std::mem::offset_of!(Frame, flags),
                stub = const std::mem::offset_of!(Frame, stub),
                vectors = const std::mem::offset_of!(Frame, vectors),
                in("rax") self.arena.as_ptr(),
                out("r12") _, out("r13") _, out("r14") _, out("r15") _,
                clobber_abi("C"),
            );
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // SAFETY: the arena is this value's, and no stub is running.
        unsafe { munmap(self.arena.cast(), ARENA_BYTES) }.ok();
    }
}
