//! Running benchmarks with baselines of their own, and reading what they print and save.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use pmcount::bench::Summary;
use simulator::Machine;
use support::cargo;
use tempfile::TempDir;

pub const STEPPED: (&str, &str) = ("FIXTURE_EVENT", "instructions-stepped:u");
pub const TRANSLATED: (&str, &str) = ("FIXTURE_EVENT", "instructions-translated:u");
const FIXTURE: &str = "criterion_fixture";

/// Lists test functions. They need perf events unless the list says not.
macro_rules! trials {
    (without_perf: $($body:ident),* $(,)?) => {
        vec![$(support::host_trial(stringify!($body), $body)),*]
    };
    ($($body:ident),* $(,)?) => {
        vec![$(support::host_trial(stringify!($body), $body).needing(support::needs::Need::PerfEvents)),*]
    };
}
pub(super) use trials;

static EXECUTABLE: LazyLock<PathBuf> = LazyLock::new(|| cargo!().executable("bench", FIXTURE));

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `cargo bench -- ARGUMENTS`.
    pub fn bench(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Printed {
        self.bench_with(&[], variables, arguments)
    }

    /// `cargo bench TARGETS -- ARGUMENTS`, with the fixture among the targets.
    pub fn bench_with(
        &self,
        targets: &[&str],
        variables: &[(&str, &str)],
        arguments: &[&str],
    ) -> Printed {
        let mut cargo = cargo!().command("bench");
        cargo.args(["--bench", FIXTURE]);
        cargo.args(targets).arg("--").args(arguments);
        self.prepare(&mut cargo, variables);
        Printed::of(cargo)
    }

    /// The fixture with no Cargo around it.
    pub fn executable(&self, variables: &[(&str, &str)], filter: &str) -> Command {
        let mut command = Command::new(&*EXECUTABLE);
        command.args(["--bench", filter]).env_remove("CARGO");
        self.prepare(&mut command, variables);
        command
    }

    pub fn simulate(&self, machine: &Machine, variables: &[(&str, &str)], filter: &str) -> Printed {
        let mut command = self.executable(variables, filter);
        // The rig steps through criterion's own work too, so there must be little of it.
        command.args(["--exact", "--nresamples=2", "--discard-baseline"]);
        command
            .env("FIXTURE_BRIEF", "1")
            .env_remove("PMCOUNT_RESULTS");
        let outcome = machine.run(command).unwrap();
        Printed {
            succeeded: outcome.status.success(),
            stdout: outcome.stdout,
            stderr: outcome.stderr,
        }
    }

    fn prepare(&self, command: &mut Command, variables: &[(&str, &str)]) {
        command
            .env_remove("PMCOUNT_EVENT")
            .env_remove("PMCOUNT_STEP_LIMIT")
            .env("RUST_BACKTRACE", "0")
            .env("CRITERION_HOME", self.path("home"))
            .env("PMCOUNT_RESULTS", self.path("results.json"))
            .envs(variables.iter().copied());
    }

    /// Modelled cycles are left out, as they vary with criterion's own reads of the clock.
    pub fn results(&self) -> Vec<Summary> {
        let saved = fs::read(self.path("results.json")).unwrap();
        let mut results: Vec<serde_json::Value> = serde_json::from_slice(&saved).unwrap();
        for result in &mut results {
            result["events"].as_array_mut().unwrap().truncate(1);
        }
        serde_json::from_value(results.into()).unwrap()
    }

    pub fn saved_names(&self) -> Vec<String> {
        let name = |summary: &Summary| summary.name().to_owned();
        self.results().iter().map(name).collect()
    }

    /// The mean of a benchmark.
    #[track_caller]
    pub fn saved_count(&self, name: &str) -> f64 {
        let results = self.results();
        let summary = results.iter().find(|it| it.name() == name).expect(name);
        summary.events()[0].mean().unwrap().as_f64()
    }
}

#[derive(Debug)]
pub struct Printed {
    succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    pub fn of(mut command: Command) -> Self {
        let output = command.output().unwrap();
        Self {
            succeeded: output.status.success(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn passes(self, words: &[&str]) -> Self {
        self.ended(true, words)
    }

    #[track_caller]
    pub fn fails(self, words: &[&str]) -> Self {
        self.ended(false, words)
    }

    #[track_caller]
    pub fn lacks(self, word: &str) -> Self {
        assert!(!self.has(word), "{word:?} in {self:#?}");
        self
    }

    #[track_caller]
    fn ended(self, succeeded: bool, words: &[&str]) -> Self {
        assert_eq!(self.succeeded, succeeded, "{self:#?}");
        for word in words {
            assert!(self.has(word), "no {word:?} in {self:#?}");
        }
        self
    }

    fn has(&self, word: &str) -> bool {
        self.stdout.contains(word) || self.stderr.contains(word)
    }
}
