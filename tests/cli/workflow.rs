//! The shell steps of the workflow in docs/ci.md, run on a pull request of a small repository.
//!
//! A script stands in for Cargo, so that no dependency is built again. It installs the program that
//! is built already, and compiles the suite against the libraries that are.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use support::cargo;

use crate::common::{Folder, Run};

const PAGE: &str = include_str!("../../docs/ci.md");
const CARGO: &str = r#"#!/bin/sh -e
case "$*" in
"install pmcount "*"--features cli") ln -sf "$PROGRAM" "$RUNNER_TEMP/pmcount" ;;
"bench --no-run") rustc --edition=2024 suite.rs -o "$RUNNER_TEMP/suite" --extern "pmcount=$LIBRARY" -L "$DEPENDENCIES" ;;
"bench") CARGO_MANIFEST_DIR=$PWD exec "$RUNNER_TEMP/suite" --bench --nresamples=1001 ;;
*) echo "unexpected: cargo $*" >&2; exit 1 ;;
esac
"#;
const SUITE: &str = r#"
fn checksum(bytes: &[u8]) -> u32 {
    let (mut sum, mut at) = (0, 0);
    while at < bytes.len() {
        sum += bytes[at] as u32;
        at += 1;
    }
    sum
}

fn suite(c: &mut Criterion) {
    c.bench_function("pack", |b| b.iter(|| checksum(&vec![1; 200])));
}

criterion_group!(benches, suite);
criterion_main!(benches);
"#;

fn block(language: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

/// The lines that are indented under each line of the workflow that is `key`.
fn values_of(key: &str) -> Vec<Vec<&'static str>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines = Vec::from_iter(block("yaml").lines());
    let keys = (0..lines.len()).filter(|at| lines[*at].trim() == key);
    keys.map(|at| {
        let inner = lines[at + 1..]
            .iter()
            .take_while(|it| indent(it) > indent(lines[at]));
        inner.map(|line| line.trim()).collect()
    })
    .collect()
}

/// The library that this test was linked with.
fn library() -> String {
    let profile = if cfg!(debug_assertions) {
        "dev"
    } else {
        "release"
    };
    let messages = cargo!().build(profile, "test", "cli");
    let ours = messages
        .iter()
        .filter(|it| it["target"]["name"] == "pmcount");
    let mut files = ours.filter_map(|it| it["filenames"][0].as_str());
    files
        .find(|file| file.ends_with(".rlib"))
        .unwrap()
        .to_owned()
}

struct Runner {
    repository: Folder,
    temporary: Folder,
    library: String,
}

impl Runner {
    fn new() -> Self {
        let runner = Self {
            repository: Folder::new(),
            temporary: Folder::with("cargo", CARGO),
            library: library(),
        };
        let executable = fs::Permissions::from_mode(0o755);
        fs::set_permissions(runner.temporary.path("cargo"), executable).unwrap();
        Run::of(&mut runner.shell("git init --quiet")).exits(0);
        runner
    }

    /// As GitHub runs a step whose shell is `bash`.
    fn shell(&self, script: &str) -> Command {
        let temporary = self.temporary.path("");
        let path = format!("{}:{}", temporary.display(), env::var("PATH").unwrap());
        let folder = Path::new(&self.library).parent().unwrap();
        let dependencies = if folder.ends_with("deps") {
            folder.to_owned()
        } else {
            folder.join("deps")
        };
        let mut shell = Command::new("timeout");
        shell
            .args([
                "300",
                "bash",
                "--noprofile",
                "--norc",
                "-eo",
                "pipefail",
                "-c",
                script,
            ])
            .current_dir(self.repository.path(""))
            .env_remove("CARGO")
            .env("PATH", path)
            .env("PROGRAM", env!("CARGO_BIN_EXE_pmcount"))
            .env("LIBRARY", &self.library)
            .env("DEPENDENCIES", dependencies)
            .env("CRITERION_HOME", self.temporary.path("criterion"))
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GITHUB_STEP_SUMMARY", self.temporary.path("summary"))
            .env("RUNNER_TEMP", temporary)
            .envs(
                values_of("env:")[0]
                    .iter()
                    .map(|line| line.split_once(": ").unwrap()),
            );
        shell
    }

    /// Returns the commit's hash.
    fn commit(&self, suite: &str) -> String {
        self.repository
            .write("suite.rs", format!("{}{suite}", block("rust,ignore")));
        let script = "git add . && git -c user.name=test -c user.email= commit -qm suite && git rev-parse HEAD";
        Run::of(&mut self.shell(script))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Returns how the last step ended, and the job's summary.
    fn pull_request(&self, suite: &str) -> (Run, String) {
        let commit = self.commit(suite);
        let summary = self.temporary.write("summary", "");
        let run =
            |step: &Vec<&str>| Run::of(self.shell(&step.join("\n")).env("GITHUB_SHA", &commit));
        let steps = values_of("run: |");
        let (gate, earlier) = steps.split_last().unwrap();
        for step in earlier {
            run(step).exits(0);
        }
        (run(gate), fs::read_to_string(summary).unwrap())
    }
}

#[test]
fn the_workflow_passes_a_comment_and_names_the_function_of_a_slowdown() {
    assert_eq!(values_of("run:"), [["shell: bash"]]);
    let runner = Runner::new();
    runner.commit(SUITE);

    let (gate, summary) = runner.pull_request(&format!("// A comment.\n{SUITE}"));
    gate.exits(0);
    assert!(
        summary.contains("**Passed") && summary.contains("1 of 1 unchanged"),
        "{summary}"
    );

    let (gate, summary) = runner.pull_request(&SUITE.replace("as u32;", "as u32 * 3 % 7;"));
    gate.exits(3);
    let first_function = summary.lines().find(|line| line.contains("::"));
    assert!(
        first_function.unwrap().ends_with("| `suite::checksum` |"),
        "{summary}"
    );
}
