//! The quickstart example, unmodified, on machines with a PMU and on this one.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use simulator::{Disturbance, Machine};
use support::cargo;
use support::needs::Need;
use support::{Test, host_trial};

static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| cargo!().executable("example", "quickstart"));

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

fn counts_instructions_with_no_pmu() {
    let output = Command::new(&*EXAMPLE).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let output = String::from_utf8(output.stdout).unwrap();
    let words = match cfg!(feature = "translate") {
        true => "Reader: instructions-translated:u by translation",
        false => "`--features translate`",
    };
    assert!(output.contains(words), "{output}");
    assert_eq!(figures(&output, "doing nothing"), [0]);
    let sorts = figures(&output, "sorting 100 numbers");
    assert!(sorts[0] > 500 && sorts[1] == sorts[2], "{output}");
}

pub fn tests() -> Vec<Test> {
    vec![
        host_trial("runs_on_its_rdpmc_path", runs_on_its_rdpmc_path).release_only(),
        host_trial(
            "counts_instructions_with_no_pmu",
            counts_instructions_with_no_pmu,
        )
        .ignored_if(Need::Pmu.unmet().is_none(), "needs a machine without a PMU")
        .release_only(),
    ]
}
