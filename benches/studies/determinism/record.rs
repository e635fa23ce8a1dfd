//! Records profiles of the example compiler.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::common::Rig;

pub struct Compiler(PathBuf);

impl Compiler {
    pub fn build() -> Result<Self> {
        if env::var_os("PMCOUNT_QEMU_GUEST").is_none() {
            return Ok(Self(support::cargo!().executable("example", "compiler")));
        }
        // The guest has no Cargo, only what was built before it booted.
        let path = Path::new(env!("CARGO_BIN_EXE_pmcount")).with_file_name("examples/compiler");
        ensure!(
            path.exists(),
            "the guest lacks the example: first run `tests/arm64/cargo build --release --features \
             cli --example compiler`"
        );
        Ok(Self(path))
    }

    pub fn command(&self, event: &str, modules: usize, profile: &Path) -> Command {
        let mut command = Command::new(&self.0);
        command
            .args(["--size", &modules.to_string()])
            .env("PMCOUNT_EVENT", event)
            .env("PMCOUNT_PROFILE", profile);
        command
    }
}

/// Returns how many disturbances were simulated. Each seed puts them at other instructions.
#[cfg_attr(not(linux_x86_64), expect(unused_variables))]
pub fn run(rig: Rig, command: Command, seed: u64) -> Result<u64> {
    match rig {
        #[cfg(linux_x86_64)]
        Rig::Simulated => on_simulated_pmu(command, seed),
        _ => on_this_machine(command).map(|()| 0),
    }
}

fn on_this_machine(mut command: Command) -> Result<()> {
    let output = command.output().context("cannot start the compiler")?;
    let (status, errors) = (output.status, String::from_utf8_lossy(&output.stderr));
    ensure!(
        status.success(),
        "the compiler ended with {status}: {errors}"
    );
    Ok(())
}

#[cfg(linux_x86_64)]
fn on_simulated_pmu(command: Command, seed: u64) -> Result<u64> {
    use simulator::{Disturbance, Machine};

    const MEAN_GAP: u64 = 5_000;

    let outcome = Machine::amd_zen2()
        .randomly(MEAN_GAP, Disturbance::Interrupt)
        .randomly(MEAN_GAP, Disturbance::ContextSwitch)
        .randomly(MEAN_GAP, Disturbance::MoveRegisters)
        .seed(seed)
        .timeout(std::time::Duration::from_secs(3600))
        .run(command)
        .context("cannot run the compiler on the simulated PMU")?;
    let (status, errors) = (outcome.status, outcome.stderr);
    ensure!(
        status.success(),
        "the compiler ended with {status}: {errors}"
    );
    Ok(outcome.tally.disturbances)
}
