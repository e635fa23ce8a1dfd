//! `#[bench]`, of the standard library's `test` crate.

use super::calibrated::{Calibrated, HarnessNames};
use super::listing::{Executable, Listed, Printed};
use crate::bench::problem::Problem;
use crate::bench::sampler::Protocol;

pub const SYMBOLS: &[&str] = &["4test7console", "4test16test_main_static", "4test3cli"];

/// libtest loads the terminal's description, which would move the benchmark's allocations.
pub const VARIABLES: &[(&str, Option<&str>)] = &[("TERM", None)];

const NAMES: HarnessNames = HarnessNames {
    harness: "libtest",
    krate: "test",
    sample: "bench::ns_iter_inner",
    round: "bench::iter",
};

pub fn list(program: &Executable, found: &mut Vec<Listed>) -> Result<(), Problem> {
    let all = Printed::by(program.command().arg("--list"))?;
    let ignored = Printed::by(program.command().args(["--list", "--ignored"]))?;
    let run = (all.names()).filter(|name| ignored.names().all(|it| it != *name));
    found.extend(run.map(|name| Listed::exactly(name, name)));
    all.check_status()
}

pub fn run(benchmark: &Listed, iterations: u64) -> (Vec<String>, Box<dyn Protocol + Send>) {
    let arguments = [
        "--test-threads=1",
        "--nocapture",
        "--exact",
        &benchmark.filter,
    ];
    let protocol = Calibrated::new(&NAMES, 0, iterations);
    (arguments.map(str::to_owned).into(), Box::new(protocol))
}
