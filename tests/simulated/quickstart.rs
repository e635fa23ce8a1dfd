//! The quickstart example, unmodified, on machines with a PMU.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::cargo;
use crate::sim::{Disturbance, Machine, Trial, host_trial};

static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| cargo::executable("example", "quickstart"));

fn output_on(machine: Machine) -> String {
    let outcome = machine.run(Command::new(&*EXAMPLE)).unwrap();
    assert!(
        outcome.status.success() && outcome.tally.rdpmc > 0,
        "{outcome:?}"
    );
    outcome.stdout
}

fn figures(output: &str, label: &str) -> Vec<u64> {
    let rows = output
        .lines()
        .filter_map(|line| line.trim().strip_prefix(label));
    rows.map(|figure| figure.trim().parse().unwrap()).collect()
}

fn runs_on_its_rdpmc_path() {
    let quiet = output_on(Machine::intel_skylake());
    assert!(
        quiet.contains("Reader: instructions-minus-irqs:u by rdpmc"),
        "{quiet}"
    );
    assert!(
        matches!(figures(&quiet, "instructions:u")[..], [count] if count > 5000),
        "{quiet}"
    );
    assert_eq!(figures(&quiet, "doing nothing"), [0]);
    let sorts = figures(&quiet, "sorting 100 numbers");
    assert!(
        sorts.len() == 3 && sorts[0] > 500 && sorts[1] == sorts[2],
        "{quiet}"
    );

    let noisy = output_on(Machine::amd_zen2().randomly(100, Disturbance::Interrupt));
    assert_eq!(figures(&noisy, "sorting 100 numbers"), sorts);
}

pub fn trials() -> Vec<Trial> {
    vec![host_trial("runs_on_its_rdpmc_path", runs_on_its_rdpmc_path).release_only()]
}
