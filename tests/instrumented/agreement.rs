//! Both engines and the simulated PMU count the same on real code.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::Read;
use std::process::{Command, ExitCode};
use std::{env, fs};

use pmcount::Counter;
use simulator::{Disturbance, Machine};
use support::{Test, tests};

use crate::engine::{Engine, from_a_page_boundary, on_both_engines};

pub fn tests() -> Vec<Test> {
    let mut tests = on_both_engines![real_code_counts_the_same: Simulator];
    tests.extend(tests![a_tracer_is_refused: Simulator]);
    tests.extend(tests![
        a_tracer_changes_nothing: Translator + Simulator,
        the_engines_agree_whichever_routines_libc_picks: Translator,
    ]);
    tests
}

const EVENT_VARIABLE: &str = "PMCOUNT_TEST_WORKLOADS";

const WORKLOADS: [(&str, fn()); 6] = [
    ("strings", || {
        // On the stack, whose alignment is the same in every run.
        let mut text = black_box([b'a'; 3000]);
        text[2999] = 0;
        let copy = black_box(text);
        // SAFETY: the text ends in a zero.
        black_box(unsafe { libc::strlen(black_box(text.as_ptr().cast())) });
        black_box(black_box(&copy[..]) == black_box(&text[..]));
    }),
    ("sorting", || {
        black_box(
            (0..150_u32)
                .map(|n| n.wrapping_mul(2_654_435_761))
                .collect::<Vec<_>>(),
        )
        .sort()
    }),
    ("formatting", || {
        drop(black_box(format!(
            "{:?} {:>12.4e}",
            black_box([1.5, 1e-9]),
            black_box(2.5)
        )))
    }),
    ("allocation", || {
        drop(black_box(
            (0..30).map(|n| (n, vec![n; n])).collect::<BTreeMap<_, _>>(),
        ))
    }),
    ("copies", || {
        let (from, mut to) = (black_box([1_u8; 5000]), [0_u8; 5000]);
        // SAFETY: both arrays have that length.
        unsafe {
            std::arch::asm!("rep movsb", inout("rsi") &from => _, inout("rdi") &mut to => _, inout("rcx") 5000 => _)
        };
        black_box(to);
    }),
    ("syscalls", || {
        fs::File::open("/dev/zero")
            .unwrap()
            .read_exact(&mut [1; 64])
            .unwrap();
        nix::sys::signal::SigSet::thread_get_mask().unwrap();
    }),
];

/// In a second copy of the test binary, prints each workload's count.
pub fn run_if_asked() -> Option<ExitCode> {
    let event = env::var(EVENT_VARIABLE).ok()?;
    let reader = Counter::builder(&event).reader();
    let Ok(reader) = reader.inspect_err(|error| println!("{error:?}")) else {
        return Some(ExitCode::FAILURE);
    };
    let measure_warm =
        |work: fn()| [(); 3].map(|()| reader.measure(|| from_a_page_boundary(&mut || work())).1)[2];
    println!(
        "{:?}",
        WORKLOADS.map(|(name, work)| (name, measure_warm(work).value().unwrap()))
    );
    Some(ExitCode::SUCCESS)
}

fn workloads(event: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.env(EVENT_VARIABLE, event);
    command
}

fn real_code_counts_the_same(engine: Engine) {
    let counted = workloads(engine.event()).output().unwrap();
    let machine = Machine::amd_zen2().randomly(500, Disturbance::Interrupt);
    let simulated = machine.run(workloads("instructions-minus-irqs:u")).unwrap();
    assert!(
        counted.status.success() && simulated.tally.instructions > 20_000,
        "{counted:?} {simulated:?}"
    );
    assert_eq!(String::from_utf8_lossy(&counted.stdout), simulated.stdout);
}

fn a_tracer_is_refused() {
    let outcome = Machine::amd_zen2()
        .run(workloads("instructions-stepped:u"))
        .unwrap();
    assert!(
        outcome.stdout.starts_with("Unsupported") && outcome.stdout.contains("debugger"),
        "{outcome:?}"
    );
}

fn a_tracer_changes_nothing() {
    let command = || workloads(Engine::Translated.event());
    let (alone, traced) = (
        command().output().unwrap(),
        Machine::amd_zen2().run(command()).unwrap(),
    );
    assert!(alone.status.success(), "{alone:?}");
    assert_eq!(String::from_utf8_lossy(&alone.stdout), traced.stdout);
}

fn the_engines_agree_whichever_routines_libc_picks() {
    let avx512 = "-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD";
    for hidden in [
        "",
        avx512,
        &format!("{avx512},-AVX2,-AVX,-AVX_Fast_Unaligned_Load,-ERMS"),
    ] {
        let [stepped, translated] = [Engine::Stepped, Engine::Translated].map(|engine| {
            let mut command = workloads(engine.event());
            let output = command
                .env("GLIBC_TUNABLES", format!("glibc.cpu.hwcaps={hidden}"))
                .output()
                .unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        });
        assert_eq!(stepped, translated, "with {hidden:?}");
    }
}
