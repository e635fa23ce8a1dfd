//! Readers do use the registers, and follow them through overflows.

use std::time::Duration;

use pmcount::{Counter, ErrorKind, Fallback, ReadPath};
use support::assembly::{spin, spin_instructions};
use support::handle::Kind;
use support::interrupts::long_loops;
use support::probe::{self, Probe};
use support::process::{self, Child};
use support::{Test, tests};
use support::{assert_refused, assert_within};

use crate::workload::{INSTRUCTIONS, about, assert_counts, from_registers, known_loop};

pub fn tests() -> Vec<Test> {
    tests![
        readers_count_without_the_kernel_on_each_core_type: Pmu + Assembly + Rdpmc + SeccompFilters,
        readers_use_rdpmc_where_the_kernel_offers_it: Pmu + Rdpmc,
        require_rdpmc_agrees_with_the_path: Pmu,
        counts_survive_overflows: Pmu + Assembly + Rdpmc,
    ]
}

/// With `read(2)` forbidden, a right count can come only from the register.
fn readers_count_without_the_kernel_on_each_core_type() {
    let mut types = probe::core_types();
    types.retain(|core| core.can_be_named());
    let mut cpus: Vec<_> = types.iter().filter_map(|core| core.cpu).collect();
    if cpus.is_empty() {
        cpus.push(process::current_cpu());
    }
    for cpu in cpus {
        for kind in Kind::READERS {
            let child = Child::fork(|| {
                process::pin_to(cpu);
                let mut handle = kind.build(from_registers("instructions")).unwrap();
                process::deny_syscall(libc::SYS_read, libc::EPERM);
                assert_counts(&mut handle, known_loop, &[INSTRUCTIONS]);
            });
            child.run();
        }
    }
}

fn readers_use_rdpmc_where_the_kernel_offers_it() {
    let free_to_move = match probe::core_types().is_empty() {
        true => ReadPath::Rdpmc,
        false => ReadPath::Syscall(Fallback::HybridCpu),
    };
    let reader = Counter::builder("instructions").reader().unwrap();
    assert_eq!(reader.path(), free_to_move);
    let readers = from_registers("page-faults,cycles").group_reader().unwrap();
    assert_eq!(
        readers.paths().collect::<Vec<_>>(),
        [ReadPath::Syscall(Fallback::SoftwareEvent), ReadPath::Rdpmc]
    );
}

fn require_rdpmc_agrees_with_the_path() {
    let path = Counter::builder("instructions").reader().unwrap().path();
    let required = Counter::builder("instructions")
        .require_rdpmc(true)
        .reader();
    match path {
        ReadPath::Rdpmc => assert_eq!(required.unwrap().path(), ReadPath::Rdpmc),
        ReadPath::Syscall(reason) if reason != Fallback::SoftwareEvent => {
            assert_refused(required, ErrorKind::Unsupported, &[&reason.to_string()]);
        }
        _ => panic!("instructions are read by {path:?}"),
    }
}

/// A witness with the period of a 32-bit register overflows twice, so such a register of the reader's does
/// too. A 48-bit one would take hours: it meets the witness's overflow interrupts, and passes 32 bits.
fn counts_survive_overflows() {
    const PERIOD: u64 = (1 << 31) - 1;
    let reader = from_registers("instructions").reader().unwrap();
    let mut attr = probe::instructions();
    attr.__bindgen_anon_1.sample_period = PERIOD;
    let witness = Probe::open(attr).unwrap();
    let page = witness.map();
    let mut due = page.next_overflow();
    assert!(due <= 2 * PERIOD, "no overflow is due before {due}");

    let (mut overflows, mut start) = (0, reader.read());
    for turns in long_loops(Duration::from_secs(300)) {
        spin(turns);
        let next = page.next_overflow();
        // One reading ends a loop and starts the next, so that no overflow falls between two.
        let end = reader.read();
        assert_within(end.since(start), about(spin_instructions(turns)));
        overflows += u32::from(next != due);
        if overflows == 2 {
            return assert!(witness.count() >= due, "the witness moved too early");
        }
        (due, start) = (next, end);
    }
    panic!("met {overflows} overflows");
}
