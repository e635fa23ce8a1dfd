//! The sets of steadying measures that are compared, and how a run is started under each.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::sums::{Request, Run};

/// Holds the [`Request`] of a process that is one run.
pub const REQUEST_VARIABLE: &str = "PMCOUNT_STUDY_RUN";

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Pin,
    LockMemory,
    AslrOff,
    Realtime,
}

/// Coefficients of variation, in percent.
#[derive(Clone, Copy)]
pub struct Published {
    pub within_run: f64,
    pub of_minima: f64,
}

pub struct Condition {
    pub name: &'static str,
    steps: &'static [Step],
    pub published: Option<Published>,
}

pub const CONDITIONS: [Condition; 7] = {
    use Step::{AslrOff, LockMemory, Pin, Realtime};
    [
        Condition::new("none", &[]).published(9.29, 2.24),
        Condition::new("pinned", &[Pin]).published(1.30, 2.59),
        Condition::new("locked", &[LockMemory]).published(5.91, 1.48),
        Condition::new("ASLR off", &[AslrOff]).published(4.93, 2.07),
        Condition::new("pinned, locked, ASLR off", &[Pin, LockMemory, AslrOff])
            .published(2.14, 2.45),
        Condition::new("real-time", &[Realtime]),
        Condition::new("all", &[Pin, LockMemory, AslrOff, Realtime]),
    ]
};

impl Condition {
    const fn new(name: &'static str, steps: &'static [Step]) -> Self {
        Self {
            name,
            steps,
            published: None,
        }
    }

    const fn published(mut self, within_run: f64, of_minima: f64) -> Self {
        self.published = Some(Published {
            within_run,
            of_minima,
        });
        self
    }

    /// Every run goes through `pmcount run`, so that only the measures differ.
    pub fn run(&self, event: &str, sums: usize) -> Result<Run> {
        let has = |step| self.steps.contains(&step);
        let request = Request {
            event: event.to_owned(),
            sums,
            pin: has(Step::Pin),
            lock_memory: has(Step::LockMemory),
        };
        let output = Command::new(env!("CARGO_BIN_EXE_pmcount"))
            .args(["run", "--quiet", "--keep-purge"])
            .args((!has(Step::AslrOff)).then_some("--keep-aslr"))
            .args(has(Step::Realtime).then_some("--realtime"))
            .arg("--")
            .arg(env::current_exe()?)
            .env(REQUEST_VARIABLE, serde_json::to_string(&request)?)
            .env("NO_COLOR", "1")
            .output()
            .context("cannot start `pmcount run`")?;
        let errors = String::from_utf8_lossy(&output.stderr);
        let (name, status) = (self.name, output.status);
        ensure!(
            status.success(),
            "run `{name}` ended with {status}: {errors}"
        );

        let mut run: Run = serde_json::from_slice(&output.stdout)?;
        let warnings = errors.lines().filter_map(|it| it.strip_prefix("warning: "));
        run.refusals.extend(warnings.map(str::to_owned));
        Ok(run)
    }
}
