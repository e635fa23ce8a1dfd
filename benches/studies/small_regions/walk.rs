//! The random-access loop, in assembly so that its counts are known.

use std::arch::asm;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const LINE_BYTES: usize = 64;

/// What a piece of code executes.
#[derive(Clone, Copy)]
pub struct Work {
    pub instructions: u64,
    pub loads: u64,
    pub branches: u64,
}

pub const EACH_LINE: Work = Work {
    instructions: 6,
    loads: 2,
    branches: 1,
};

/// Whatever in `run` lies outside its loop.
pub const SET_UP: Work = Work {
    instructions: if cfg!(target_arch = "x86_64") { 5 } else { 7 },
    loads: 3,
    branches: 0,
};

/// The start and end of the order, the lines, and the sum. A closure that captured them would
/// leave part of the set-up to the compiler.
static OPERANDS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "the assembly reads it")] usize);

/// Cache lines, and a shuffled order in which to visit each once.
pub struct Walk {
    lines: Vec<Line>,
    order: Vec<u32>,
}

impl Walk {
    pub fn over(bytes: usize) -> Self {
        let count = bytes / LINE_BYTES;
        assert!(count > 0, "the loop runs at least once");
        let mut order: Vec<u32> = (0..count as u32).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        Self {
            lines: (0..count).map(Line).collect(),
            order,
        }
    }

    pub fn lines(&self) -> u64 {
        self.lines.len() as u64
    }

    /// Has `bracket` run the loop, and checks the loop's sum.
    pub fn inside<T>(&self, bracket: impl FnOnce(Armed) -> T) -> T {
        let order = self.order.as_ptr_range();
        let operands = [
            order.start as usize,
            order.end as usize,
            self.lines.as_ptr() as usize,
            0,
        ];
        for (slot, operand) in OPERANDS.iter().zip(operands) {
            slot.store(operand, Relaxed);
        }
        let result = bracket(Armed(()));
        let count = self.lines.len();
        assert_eq!(OPERANDS[3].load(Relaxed), count * (count - 1) / 2);
        result
    }
}

/// Leave to run the loop once, within [`Walk::inside`].
pub struct Armed(());

impl Armed {
    #[inline(always)]
    pub fn run(self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: `inside` pointed the operands at a live walk, whose order indexes its lines.
        unsafe {
            asm!(
                "mov rsi, [rip + {operands}]",
                "mov rdi, [rip + {operands} + 8]",
                "mov rdx, [rip + {operands} + 16]",
                "xor eax, eax",
                "2:",
                "mov ecx, [rsi]",
                "shl rcx, 6",
                "add rax, [rdx + rcx]",
                "add rsi, 4",
                "cmp rsi, rdi",
                "jne 2b",
                "mov [rip + {operands} + 24], rax",
                operands = sym OPERANDS,
                out("rax") _, out("rcx") _, out("rdx") _, out("rsi") _, out("rdi") _,
                options(nostack),
            );
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: as above.
        unsafe {
            asm!(
                "adrp x9, {operands}",
                "add x9, x9, :lo12:{operands}",
                "ldr x10, [x9]",
                "ldr x11, [x9, 8]",
                "ldr x12, [x9, 16]",
                "mov x13, 0",
                "2:",
                "ldr w14, [x10], 4",
                "lsl x14, x14, 6",
                "ldr x14, [x12, x14]",
                "add x13, x13, x14",
                "cmp x10, x11",
                "b.ne 2b",
                "str x13, [x9, 24]",
                operands = sym OPERANDS,
                out("x9") _, out("x10") _, out("x11") _, out("x12") _, out("x13") _, out("x14") _,
                options(nostack),
            );
        }
    }
}
