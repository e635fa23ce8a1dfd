//! Known regions, limits and refusals.

use std::arch::asm;
use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};

use pmcount::{Counter, ErrorKind, Event, Missing};
use support::assembly::{nops, spin};
use support::{Test, tests};
use support::{assert_refused, assert_within, process, value};

use crate::engine::{Engine, assert_healthy, on_both_engines};

pub fn tests() -> Vec<Test> {
    let mut tests = on_both_engines![
        a_block_of_n_instructions_is_n,
        a_repeated_string_instruction_is_one,
        every_syscall_and_what_follows_it_is_counted,
        readings_have_values_only_inside_one_measure,
        regions_nest,
        a_panic_ends_the_counting,
        it_needs_no_perf_events: SeccompFilters,
    ];
    tests.extend(tests![
        the_limit_is_exact_and_a_huge_region_finishes,
        it_opens_alone_and_only_as_a_reader,
        the_no_pmu_error_offers_it_with_its_cost: NoPmu,
    ]);
    tests
}

#[allow(clippy::redundant_closure, reason = "users measure closures")]
fn a_block_of_n_instructions_is_n(engine: Engine) {
    let reader = engine.reader();
    assert_eq!(reader.path(), engine.path());
    assert_eq!(value(reader.measure(|| ()).1), 0);
    assert_eq!(value(reader.measure(|| nops::<1>()).1), 1);
    assert_eq!(value(reader.measure(|| nops::<1000>()).1), 1000);
    // SAFETY: the loop changes only `ecx`. It jumps to itself, as a repeating instruction seems to.
    let ((), count) = reader.measure(|| unsafe { asm!("mov ecx, 5", "2: loop 2b", out("ecx") _) });
    assert_eq!(value(count), 6);
}

fn a_repeated_string_instruction_is_one(engine: Engine) {
    let reader = engine.reader();
    let source: Vec<u8> = (0..8 << 20).map(|at| (at % 251) as u8 + 1).collect();
    macro_rules! check {
        ($instruction:literal, $bytes:literal, $longest:expr, $expected:expr) => {{
            let counts = [0, 1, $longest].map(|rounds: usize| {
                let mut target = vec![0_u8; source.len() + 1];
                let (from, to) = (source.as_ptr(), target.as_mut_ptr());
                // SAFETY: both buffers hold `rounds` items.
                let ((), count) = reader.measure(|| unsafe {
                    asm!($instruction, inout("rsi") from => _, inout("rdi") to => _, inout("rcx") rounds => _, in("rax") u64::MAX)
                });
                let (written, rest) = target.split_at(rounds * $bytes);
                assert!(written.iter().enumerate().all($expected) && rest[0] == 0, $instruction);
                value(count)
            });
            assert!(counts == [counts[0]; 3] && counts[0] < 30, "{}: {counts:?}", $instruction);
        }};
    }
    let copied = |(at, byte): (usize, &u8)| *byte == source[at];
    let filled = |(_, byte): (usize, &u8)| *byte == 0xff;
    check!("rep movsb", 1, 8 << 20, copied);
    check!("rep movsw", 2, 1000, copied);
    check!("rep movsd", 4, 1000, copied);
    check!("rep movsq", 8, 1000, copied);
    check!("rep stosb", 1, 8 << 20, filled);
    check!("rep stosw", 2, 1000, filled);
    check!("rep stosd", 4, 1000, filled);
    check!("rep stosq", 8, 1000, filled);
    check!("repne scasb", 0, 200, filled);
}

fn every_syscall_and_what_follows_it_is_counted(engine: Engine) {
    // SAFETY: `sched_yield` returns 0, which makes the next call a `read` of descriptor -1.
    let ((), count) = engine.reader().measure(|| unsafe {
        asm!(
            "mov edi, -1", "mov eax, {sched_yield}", "syscall", "syscall", "xor ecx, ecx", "rep stosb", "nop",
            sched_yield = const libc::SYS_sched_yield,
            out("rax") _, out("rcx") _, out("rdi") _, out("r11") _,
        )
    });
    assert_eq!(value(count), 7);
}

fn readings_have_values_only_inside_one_measure(engine: Engine) {
    let reader = engine.reader();
    let outside = reader.read().since(reader.read());
    assert_eq!(outside.missing(), Some(engine.outside_a_region()));
    assert!(
        outside.to_string().contains("inside `measure`"),
        "{outside}"
    );

    let between = |work: fn()| {
        let start = reader.read();
        black_box(work)();
        value(reader.read().since(start))
    };
    let ([short, long], _) = reader.measure(|| [nops::<1> as fn(), nops::<41>].map(between));
    assert_eq!(long - short, 40);

    let (first, second) = (
        reader.measure(|| reader.read()).0,
        reader.measure(|| reader.read()).0,
    );
    assert_eq!(
        second.since(first).missing(),
        Some(engine.outside_a_region())
    );
}

fn regions_nest(engine: Engine) {
    let (outer, inner) = (engine.reader(), engine.reader());
    let nested = |work: fn()| {
        let ((_, inside), whole) = outer.measure(|| inner.measure(black_box(work)));
        (value(inside), value(whole))
    };
    let (short, long) = (nested(nops::<1>), nested(nops::<51>));
    assert_eq!((long.0 - short.0, long.1 - short.1), (50, 50));
    assert_eq!(value(outer.measure(|| outer.measure(nops::<9>).1).0), 9);
    assert_eq!(
        value(outer.measure(|| engine.reader().measure(nops::<9>).1).0),
        9
    );
    assert_healthy(&outer);
}

fn a_panic_ends_the_counting(engine: Engine) {
    let reader = engine.reader();
    let unwind = || panic::resume_unwind(Box::new(()));
    assert!(panic::catch_unwind(AssertUnwindSafe(|| reader.measure(unwind))).is_err());
    assert_healthy(&reader);
    let (caught, count) = reader.measure(|| panic::catch_unwind(unwind).is_err());
    assert!(caught && value(count) > 100);
}

fn the_limit_is_exact_and_a_huge_region_finishes() {
    let reader = Counter::builder(Event::INSTRUCTIONS_STEPPED)
        .step_limit(100)
        .reader()
        .unwrap();
    assert_eq!(value(reader.measure(nops::<100>).1), 100);
    assert_eq!(
        reader.measure(nops::<101>).1.missing(),
        Some(Missing::StepLimit)
    );
    // Stepped to its end, this would take hours.
    let (answer, count) = reader.measure(|| {
        spin(500_000_000);
        42
    });
    assert_eq!((answer, count.missing()), (42, Some(Missing::StepLimit)));
    assert_healthy(&reader);
}

fn it_opens_alone_and_only_as_a_reader() {
    let alone = || Counter::builder("Instructions-Stepped");
    let words = ["instructions-stepped:u", "alone", "reader()"];
    assert_refused(alone().open(), ErrorKind::Conflict, &words);
    assert_refused(alone().group(), ErrorKind::Conflict, &words);
    assert_refused(alone().group_reader(), ErrorKind::Conflict, &words);
    assert_refused(
        alone().optional("page-faults").reader(),
        ErrorKind::Conflict,
        &words,
    );
    assert_refused(
        alone().require_rdpmc(true).reader(),
        ErrorKind::Conflict,
        &["require_rdpmc"],
    );
    assert_refused(
        "instructions-stepped:k".parse::<Event>(),
        ErrorKind::InvalidInput,
        &["user mode"],
    );
}

fn it_needs_no_perf_events(engine: Engine) {
    process::deny_syscall(libc::SYS_perf_event_open, libc::EPERM);
    assert_within(engine.reader().measure(nops::<5>).1, 5..=5);
}

fn the_no_pmu_error_offers_it_with_its_cost() {
    let words = ["instructions-stepped:u", "10 microseconds"];
    assert_refused(
        Counter::builder("instructions").reader(),
        ErrorKind::NoPmu,
        &words,
    );
}
