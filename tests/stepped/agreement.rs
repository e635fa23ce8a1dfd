//! Stepping and the simulated PMU count the same on real code.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::Read;
use std::process::{Command, ExitCode};
use std::{env, fs};

use pmcount::Counter;

use crate::sim::{Disturbance, Machine};
use crate::support::suite::{Test, tests};

pub const TESTS: &[Test] =
    tests![real_code_counts_the_same: Simulator, a_tracer_is_refused: Simulator];

const EVENT_VARIABLE: &str = "PMCOUNT_TEST_WORKLOADS";

const WORKLOADS: [(&str, fn()); 5] = [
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

/// glibc's AVX-512 routines take a longer way near the end of a page, and ASLR moves the stack.
fn from_a_page_boundary(work: fn()) {
    extern "C" fn call(work: &fn()) {
        work();
    }
    // SAFETY: the stack only grows, by less than its guard page, and `r12` survives the call.
    unsafe {
        std::arch::asm!(
            "mov r12, rsp", "and rsp, -4096", "call {call}", "mov rsp, r12",
            call = sym call, in("rdi") &work, out("r12") _, clobber_abi("C"),
        );
    }
}

/// In a second copy of the test binary, prints each workload's count.
pub fn run_if_asked() -> Option<ExitCode> {
    let event = env::var(EVENT_VARIABLE).ok()?;
    let reader = Counter::builder(&event).reader();
    let Ok(reader) = reader.inspect_err(|error| println!("{error:?}")) else {
        return Some(ExitCode::FAILURE);
    };
    let measure_warm = |work| [(); 3].map(|()| reader.measure(|| from_a_page_boundary(work)).1)[2];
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

fn real_code_counts_the_same() {
    let stepped = workloads("instructions-stepped:u").output().unwrap();
    let machine = Machine::amd_zen2().randomly(500, Disturbance::Interrupt);
    let simulated = machine.run(workloads("instructions-minus-irqs:u")).unwrap();
    assert!(
        stepped.status.success() && simulated.tally.instructions > 20_000,
        "{stepped:?} {simulated:?}"
    );
    assert_eq!(String::from_utf8_lossy(&stepped.stdout), simulated.stdout);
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
