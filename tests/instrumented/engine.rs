//! The two engines, and what a test may expect of each.

use std::arch::asm;
use std::fmt::Debug;

use pmcount::{Counter, GroupReader, Missing, ReadPath, Reader};
use support::assembly::nops;
use support::value;

#[derive(Clone, Copy, Debug)]
pub enum Engine {
    Stepped,
    Translated,
}

/// Like `tests!`, for functions that take an [`Engine`]. Each becomes two tests.
macro_rules! on_both_engines {
    ($($body:ident $(: $need:ident)?),* $(,)?) => {{
        use support::needs::Need;
        vec![$(
            Test::isolated(
                concat!(stringify!($body), "::stepped"),
                &[$(Need::$need)?],
                || $body(Engine::Stepped),
            ),
            Test::isolated(
                concat!(stringify!($body), "::translated"),
                &[Need::Translator, $(Need::$need)?],
                || $body(Engine::Translated),
            ),
        )*]
    }};
}
pub(crate) use on_both_engines;

impl Engine {
    pub fn either<T>(self, stepped: T, translated: T) -> T {
        match self {
            Self::Stepped => stepped,
            Self::Translated => translated,
        }
    }

    pub fn event(self) -> &'static str {
        self.either("instructions-stepped:u", "instructions-translated:u")
    }

    pub fn reader(self) -> Reader {
        Counter::builder(self.event()).reader().unwrap()
    }

    pub fn path(self) -> ReadPath {
        self.either(ReadPath::Stepped, ReadPath::Translated)
    }

    pub fn outside_a_region(self) -> Missing {
        self.either(Missing::NotStepping, Missing::NotTranslating)
    }

    /// Only the stepper needs SIGTRAP for itself.
    pub fn once_sigtrap_is_taken(self) -> Option<Missing> {
        self.either(Some(Missing::TrapTaken), None)
    }
}

pub fn translator() -> Reader {
    Engine::Translated.reader()
}

/// Counts instructions, then branches.
pub fn branch_translator() -> GroupReader {
    Counter::builder("instructions-translated:u,branches-translated:u")
        .group_reader()
        .unwrap()
}

/// Counts instructions first, in copies that have every probe.
pub fn probing_translator() -> GroupReader {
    let events = "instructions-translated,loads-translated,allocations-translated,cycles-modelled";
    Counter::builder(events).group_reader().unwrap()
}

/// Checks that the thread runs freely, and that the reader still works.
#[track_caller]
pub fn assert_healthy(reader: &Reader) {
    let flags: u64;
    // SAFETY: only reads the flags.
    unsafe { asm!("pushfq", "pop {}", out(reg) flags) };
    assert_eq!(flags & 0x100, 0, "the trap flag is still set");
    assert_eq!(value(reader.measure(nops::<7>).1), 7);
}

/// glibc's string routines take a longer way near the end of a page, and ASLR moves the stack.
pub fn from_a_page_boundary(mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }
    // SAFETY: the stack only grows, by less than its guard page, and `r12` survives the call.
    unsafe {
        asm!(
            "mov r12, rsp", "and rsp, -4096", "call {call}", "mov rsp, r12",
            call = sym call, in("rdi") &mut work, out("r12") _, clobber_abi("C"),
        );
    }
}

/// Checks that `work` gives `expected` natively and on both engines, and that its first and second
/// translated runs count what the stepper does.
#[track_caller]
pub fn assert_transparent<T: PartialEq + Debug>(expected: T, mut work: impl FnMut() -> T) {
    let (stepper, translator) = (Engine::Stepped.reader(), translator());
    assert_eq!(work(), expected, "natively");
    let runs = [&translator, &translator, &stepper].map(|reader| {
        let mut result = None;
        let ((), count) = reader.measure(|| from_a_page_boundary(&mut || result = Some(work())));
        (result.unwrap(), count)
    });
    let stepped = value(runs[2].1);
    for (run, (result, count)) in ["cold", "warm", "stepped"].into_iter().zip(runs) {
        assert_eq!(result, expected, "{run}");
        assert_eq!(count.value(), Some(stepped), "{run}: {count:?}");
    }
}
