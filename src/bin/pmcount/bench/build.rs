//! Building the benchmarks, and learning from Cargo how it would start each executable.
//!
//! `cargo bench` runs as usual, but with this program as its runner. That prints what it was given
//! among Cargo's messages, and runs nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::{BufReader, Seek};
use std::path::PathBuf;
use std::process::{self, ExitCode, Stdio};
use std::{env, io};

use anyhow::{Context, bail, ensure};
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, Message, Metadata};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::harness::Executable;
use super::stage::Stage;
use super::tool::quote;
use crate::shared::output;

const TRIPLES: [&str; 2] = ["x86_64-unknown-linux-gnu", "x86_64-unknown-linux-musl"];
/// Names and inlined frames need this much debug information, which changes no generated code.
const PROFILE_SETTINGS: [&str; 3] = ["debug=1", "strip=false", "split-debuginfo='off'"];

/// A built benchmark target.
pub struct Suite {
    pub package: String,
    /// With `_` for `-`, which makes it the name of its crate.
    pub target: String,
    pub start: Start,
}

/// How Cargo starts an executable.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub program: Executable,
    pub folder: PathBuf,
    pub variables: Vec<(OsString, OsString)>,
}

/// The hidden subcommand that Cargo calls as its runner.
pub fn describe_start(path: PathBuf, arguments: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let ours = TRIPLES.map(runner_variable);
    let start = Start {
        program: Executable { path, arguments },
        folder: env::current_dir()?,
        variables: env::vars_os()
            .filter(|(name, _)| ours.iter().all(|it| **it != *name))
            .collect(),
    };
    let line = serde_json::to_string(&start)?;
    output::print(|out| writeln!(out, "{line}"))?;
    Ok(ExitCode::SUCCESS)
}

fn runner_variable(triple: &str) -> String {
    format!(
        "CARGO_TARGET_{}_RUNNER",
        triple.to_uppercase().replace('-', "_")
    )
}

/// The names of the crates that the user's own packages have. A benchmark may be named after the
/// library that it measures, and that library's functions are not the user's.
pub fn own_crates(metadata: &Metadata) -> BTreeSet<String> {
    const STANDARD: [&str; 4] = ["alloc", "core", "std", "test"];
    let mut own = BTreeMap::from_iter(STANDARD.map(|it| (it.to_owned(), (true, false))));
    for package in &metadata.packages {
        let is_own = package.source.is_none() && *package.name != env!("CARGO_PKG_NAME");
        for target in &package.targets {
            let is_library = target.is_lib() || target.is_rlib();
            let claim = own.entry(target.name.replace('-', "_")).or_default();
            // A library has the stronger claim to a name, and then the user.
            *claim = (is_library, is_own).max(*claim);
        }
    }
    own.into_iter()
        .filter_map(|(name, (_, is_own))| is_own.then_some(name))
        .collect()
}

/// Builds what is on the stage. Cargo's output is shown only if that fails.
pub fn suites(
    stage: &Stage<'_>,
    metadata: &Metadata,
    progress: &ProgressBar,
) -> anyhow::Result<Vec<Suite>> {
    let options = stage.options;
    ensure!(
        options
            .target
            .as_deref()
            .is_none_or(|it| TRIPLES.contains(&it)),
        "only {} can be counted",
        TRIPLES.join(" and ")
    );
    let mut command = stage.cargo("bench");
    command.args(["--message-format=json", "--quiet", "--color=never"]);
    command.args(options.targets()).args(options.features());
    command.args(PROFILE_SETTINGS.map(|it| format!("--config=profile.{}.{it}", options.profile)));
    let runner = format!("/proc/{}/exe bench-helper runner --", process::id());
    command.envs(TRIPLES.map(|it| (runner_variable(it), &runner)));
    let mut complaints = tempfile::tempfile()?;
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(complaints.try_clone()?);

    let mut child = command.spawn().context("cannot run cargo")?;
    let messages = BufReader::new(child.stdout.take().context("Cargo has no output")?);
    let (mut built, mut starts, mut errors) = (
        HashMap::<PathBuf, Artifact>::new(),
        Vec::new(),
        String::new(),
    );
    for message in Message::parse_stream(messages) {
        match message? {
            Message::CompilerArtifact(artifact) => {
                progress.set_message(format!("built {}", artifact.target.name));
                let path = artifact
                    .executable
                    .clone()
                    .filter(|_| artifact.profile.test);
                built.extend(path.map(|path| (path.into(), artifact)));
            }
            Message::CompilerMessage(it) if it.message.level != DiagnosticLevel::Warning => {
                errors.extend(it.message.rendered);
            }
            Message::TextLine(line) => starts.extend(serde_json::from_str::<Start>(&line).ok()),
            _ => {}
        }
    }
    if !child.wait()?.success() {
        complaints.rewind()?;
        errors += &io::read_to_string(complaints).unwrap_or_default();
        progress.suspend(|| quote(errors.lines()));
        bail!("Cargo failed, as shown above");
    }

    let mut suites = Vec::new();
    for start in starts {
        let artifact =
            (built.remove(&start.program.path)).context("Cargo ran what it did not build")?;
        suites.push(Suite {
            package: metadata[&artifact.package_id].name.to_string(),
            target: artifact.target.name.replace('-', "_"),
            start,
        });
    }
    if let Some(artifact) = built.values().next() {
        bail!("`{}` was not built for x86-64 Linux", artifact.target.name);
    }
    suites.sort_by(|a, b| (&a.package, &a.target).cmp(&(&b.package, &b.target)));
    Ok(suites)
}
