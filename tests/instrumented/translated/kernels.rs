//! Small functions with symbols, whose lengths and calls are known.

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($($argument:ident)?) = [$($line:literal),*];)*) => {
        std::arch::global_asm!($(
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ", @function"),
            concat!(stringify!($name), ":"),
            $($line,)*
            concat!(".size ", stringify!($name), ", . - ", stringify!($name)),
        )*);

        #[allow(dead_code, reason = "some are called only from assembly")]
        unsafe extern "C" {
            $($(#[$doc])* pub safe fn $name($($argument: u64)?);)*
        }
    };
}

functions! {
    leaf() = ["nop", "nop", "nop", "ret"];
    /// Calls `leaf` directly, and then through a register.
    twice() = ["call leaf", "lea rax, [rip + leaf]", "call rax", "ret"];
    /// Four instructions for each level, and `leaf` at the bottom.
    recurse(levels) = ["dec rdi", "jz 2f", "call recurse", "ret", "2:", "call leaf", "ret"];
    tail_calls_twice() = ["nop", "jmp twice"];
    /// Runs `leaf` after a chain of tail calls has returned.
    after_tail_call() = ["call tail_calls_twice", "call leaf", "ret"];
    /// `ping` and `pong` jump to each other.
    ping(rounds) = ["dec rdi", "jnz pong", "ret"];
    pong() = ["nop", "jmp ping"];
    /// Is resumed from two calls down, as by `longjmp`, and then calls `leaf`.
    catches() = ["lea rdx, [rip + 2f]", "mov rcx, rsp", "call passes", "ud2", "2:", "call leaf", "ret"];
    passes() = ["call throws", "ud2"];
    throws() = ["mov rsp, rcx", "jmp rdx"];
    falls_through() = ["nop", "nop"];
    fallen_into() = ["nop", "ret"];
    /// A loop that calls `leaf` in each round.
    loops(rounds) = ["2:", "call leaf", "dec rdi", "jnz 2b", "ret"];
    asks_the_cpu() = ["push rbx", "xor eax, eax", "cpuid", "pop rbx", "ret"];
}
