//! Counting a commit, and remembering its results so that no benchmark of it is counted twice.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use anyhow::Context;
use pmcount::bench::Summary;
use serde::{Deserialize, Serialize};

use super::git::Repository;
use super::problem::Problem;
use super::selection::Id;
use super::session::{BenchResult, Session, Settings};
use super::stage::{Stage, digest};
use crate::shared::saving;

/// A shell changes these as it goes.
const PASSING_VARIABLES: [&str; 6] = ["_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES"];

/// What is known of one commit.
#[derive(Default, Serialize, Deserialize)]
struct Remembered {
    ids: Vec<Id>,
    /// By position among the ids. A benchmark that failed is tried again.
    results: BTreeMap<usize, Result<Summary, Problem>>,
}

/// Why a commit has no results at all.
pub enum NotCounted {
    Unbuilt(anyhow::Error),
    NoBenchmarks,
}

impl NotCounted {
    pub fn words(&self) -> &'static str {
        match self {
            Self::Unbuilt(_) => "does not build",
            Self::NoBenchmarks => "has no benchmarks",
        }
    }

    pub fn into_error(self, title: &str) -> anyhow::Error {
        match self {
            Self::Unbuilt(error) => error.context(format!("cannot build {title}")),
            Self::NoBenchmarks => anyhow::anyhow!("{title} has no benchmarks"),
        }
    }
}

/// Counts the benchmarks of `commit` that `choose` picks from all that it has.
pub fn count(
    stage: &Stage<'_>,
    settings: &Settings,
    repository: &Repository,
    commit: &str,
    title: &str,
    choose: impl Fn(&[Id]) -> anyhow::Result<Vec<usize>>,
) -> anyhow::Result<Result<Vec<BenchResult>, NotCounted>> {
    let folder = stage.project.own_folder().join("results");
    let has_lock_file = repository.has_file(commit, &stage.project.lock_file());
    let file = folder.join(format!(
        "{commit}-{}.json",
        circumstances(stage, settings, has_lock_file)?
    ));
    let saved = fs::read(&file)
        .ok()
        .and_then(|it| serde_json::from_slice(&it).ok());
    let mut known: Remembered = saved.unwrap_or_default();
    let missing = |known: &Remembered| {
        let chosen = choose(&known.ids)?.into_iter();
        anyhow::Ok(Vec::from_iter(
            chosen.filter(|at| !known.results.contains_key(at)),
        ))
    };
    let mut problems = BTreeMap::new();
    if known.ids.is_empty() || !missing(&known)?.is_empty() {
        let built = (stage.show_commit(repository, commit))
            .and_then(|metadata| Session::build(stage, &metadata, settings, title));
        let session = match built {
            Ok(session) if session.ids.is_empty() => return Ok(Err(NotCounted::NoBenchmarks)),
            Ok(session) => session,
            Err(error) => return Ok(Err(NotCounted::Unbuilt(error))),
        };
        if known.ids != session.ids {
            known = Remembered {
                ids: session.ids.clone(),
                results: BTreeMap::new(),
            };
        }
        let missing = missing(&known)?;
        for (&at, outcome) in missing.iter().zip(session.count(&missing)) {
            match outcome.result {
                Err(ref problem) if problem.kind.is_failure() => drop(problems.insert(at, outcome)),
                result => drop(known.results.insert(at, result)),
            }
        }
        fs::create_dir_all(&folder)
            .and_then(|()| saving::replace(&file, |out| Ok(serde_json::to_writer(out, &known)?)))
            .with_context(|| format!("cannot write {file:?}"))?;
    }
    let outcome = |at| match known.results.remove(&at) {
        Some(result) => Some(BenchResult {
            id: known.ids[at].clone(),
            result,
        }),
        None => problems.remove(&at),
    };
    Ok(Ok(choose(&known.ids)?
        .into_iter()
        .filter_map(outcome)
        .collect()))
}

/// A digest of all that decides a commit's counts, apart from the commit. A build script or a
/// benchmark may read any variable, so all are in it, but none is saved.
fn circumstances(
    stage: &Stage<'_>,
    settings: &Settings,
    has_lock_file: bool,
) -> anyhow::Result<String> {
    let (project, options) = (stage.project, stage.options);
    let mut variables = BTreeMap::from_iter(env::vars_os());
    variables.retain(|name, _| PASSING_VARIABLES.iter().all(|it| *it != *name));
    let counter = fs::metadata("/proc/self/exe").and_then(|it| Ok((it.len(), it.modified()?)))?;

    let here = env::current_dir()?;
    let cargo_home = (env::var_os("CARGO_HOME").map(PathBuf::from))
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let configured = here
        .ancestors()
        .map(|it| it.join(".cargo"))
        .chain(cargo_home);
    let configuration =
        configured.flat_map(|it| ["config.toml", "config"].map(|name| it.join(name)));
    let files = Vec::from_iter(
        configuration
            .chain((!has_lock_file).then(|| project.lock_file()))
            .filter_map(|it| fs::read(it).ok()),
    );

    // Packages outside the repository can change with no commit.
    let top = project.repository.as_ref().map(|it| it.top.as_path()).ok();
    let is_inside = |path: &Path| top.is_some_and(|top| path.starts_with(top));
    let outer = project.packages.iter().filter(|it| !is_inside(it));
    let outer = Vec::from_iter(outer.map(|it| last_change(it)));

    let arguments = [
        options.targets(),
        options.features(),
        options.profile_and_target(),
    ];
    let machine = pmcount::__program::machine_description();
    Ok(digest((
        &project.manifest,
        arguments,
        &settings.events,
        variables,
        &project.compiler,
        counter,
        files,
        outer,
        machine,
    )))
}

/// When anything in a package last changed, apart from its builds and hidden files.
fn last_change(path: &Path) -> Option<SystemTime> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let sources = entries.filter(|it| {
        let name = it.file_name();
        name != "target" && !name.as_encoded_bytes().starts_with(b".")
    });
    let inner = sources.map(|it| match it.file_type().is_ok_and(|kind| kind.is_dir()) {
        true => last_change(&it.path()),
        false => fs::metadata(it.path()).and_then(|it| it.modified()).ok(),
    });
    inner.max().flatten()
}
