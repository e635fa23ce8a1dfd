//! The exact events other than instructions and branches, and the modelled ones.

use support::folder::Run;
use support::{Test, tests};

use super::rig::{Counted, Rig};

pub fn tests() -> Vec<Test> {
    tests![
        system_calls_are_those_that_strace_sees: Strace,
        each_allocation_counts_once_in_c_and_in_children,
        each_allocation_counts_once_in_jemalloc_and_mimalloc: Allocators,
        a_program_with_no_known_allocator_has_no_count_of_allocations,
        modelled_figures_repeat_and_add_up,
    ]
}

const ALLOCATIONS: &str = "-e allocations-translated,allocated-bytes-translated";
const MODELS: &str =
    "-e cycles-modelled,l1-misses-modelled,llc-misses-modelled,branch-misses-modelled";
/// For each of `argv[1]` turns, in each of two processes, it makes 3 allocations of 1,170 bytes in all.
const ALLOCATING: &str = "
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **arguments) {
    fork();
    for (int turns = atoi(arguments[1]); turns > 0; turns--) {
        void *volatile first = calloc(7, 10), *second;
        free(realloc(first, 1000));
        if (!posix_memalign((void **)&second, 256, 100)) free(second);
    }
    wait(0);
}";

/// The counts of the events after instructions and branches.
fn further(counted: Counted) -> Vec<u64> {
    let counted = counted.assert_whole();
    let of_event = |event: &pmcount::bench::EventSummary| {
        let count = event.min().unwrap().as_u64().unwrap();
        assert_eq!(event.functions().unwrap().total(), count);
        count
    };
    counted.summary.events()[2..].iter().map(of_event).collect()
}

fn system_calls_are_those_that_strace_sees() {
    let (rig, line) = (Rig::new(), "ls -lR /usr/share/doc/bash");
    Run::of(&mut rig.command(&format!("strace -c -U calls -o table {line}")));
    let table = std::fs::read_to_string(rig.0.path("table")).unwrap();
    let traced: u64 = table
        .split_whitespace()
        .nth_back(1)
        .unwrap()
        .parse()
        .unwrap();
    // strace counts the `execve` that starts the program, and not the `exit_group` that never returns.
    assert_eq!(further(rig.count("-e syscalls-translated", line)), [traced]);
}

fn assert_allocations(rig: &Rig, prefix: &str) {
    let [few, many] = ["0001", "1001"]
        .map(|turns| further(rig.count(ALLOCATIONS, &format!("{prefix} ./allocating {turns}"))));
    assert_eq!(
        [many[0] - few[0], many[1] - few[1]],
        [6000, 2_340_000],
        "{prefix}"
    );
}

fn each_allocation_counts_once_in_c_and_in_children() {
    let rig = Rig::new();
    for linking in ["-static", "-s"] {
        rig.build("allocating", ("allocating.c", ALLOCATING), linking);
        assert_allocations(&rig, "");
    }
}

fn each_allocation_counts_once_in_jemalloc_and_mimalloc() {
    let rig = Rig::new();
    rig.build("allocating", ("allocating.c", ALLOCATING), "");
    for library in support::needs::ALLOCATORS {
        assert_allocations(&rig, &format!("env LD_PRELOAD={library}"));
    }
}

fn a_program_with_no_known_allocator_has_no_count_of_allocations() {
    let rig = Rig::new();
    rig.build("allocating", ("allocating.c", ALLOCATING), "-static -s");
    (rig.count(ALLOCATIONS, "./allocating 1")).assert_lacks("no symbol of an allocator");
}

fn modelled_figures_repeat_and_add_up() {
    let (rig, line) = (Rig::new(), "sort -o sorted --parallel=1 numbers");
    let numbers = (0..30_000_u64).map(|it| format!("{}\n", it.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    rig.0.write("numbers", String::from_iter(numbers));
    rig.0.write("sorted", "");
    let options = format!("{MODELS} --portable");
    let first = further(rig.count(&options, line));
    assert!(first.iter().all(|it| *it > 100), "{first:?}");
    // On one CPU most copies are made on a guess, and in another order.
    support::process::pin_to(support::process::allowed_cpus()[0]);
    let pinned = further(rig.count(&options, line));
    assert_eq!(pinned, further(rig.count(&options, line)));
    assert!(
        pinned[0].abs_diff(first[0]) < first[0] / 100,
        "{pinned:?} {first:?}"
    );
}
