//! Which code a result is of, and when it was counted.
//!
//! A benchmark's process reads the results of earlier ones, and their length moves its heap. So all
//! that the library records here is equally long for every commit, date and state of the tree.

use std::borrow::Cow;
use std::env;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// The first second that has a year of five digits.
const END_OF_DATES: u64 = 253_402_300_800;

/// The `origin` of a saved result. Dates are in UTC, as in RFC 3339, and so sort as text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "the origin of a saved result")]
pub struct Origin {
    /// The full hash of the commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Whether the tracked files were those of the commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<Tree>,
    /// When the commit was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed: Option<String>,
    /// How many commits lead up to it. Only `pmcount bench` records that, and not in a shallow clone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ancestors: Option<u64>,
    /// The first line of the commit's message. Only `pmcount bench` records it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// When the result was made.
    pub date: Option<String>,
    /// What built the code that was counted.
    pub compiler: Option<String>,
}

/// The state of a working tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tree {
    /// No tracked file has changed.
    Clean,
    /// Some have, staged or not.
    Dirty,
}

/// Git is asked only when a result is saved, so that it takes no part in counting.
#[derive(Clone, Debug)]
pub(crate) enum Stamp {
    Unsaved {
        made: SystemTime,
        compiler: Option<Cow<'static, str>>,
    },
    Known(Option<Box<Origin>>),
}

impl Stamp {
    pub fn now(compiler: Option<Cow<'static, str>>) -> Self {
        let made = SystemTime::now();
        Self::Unsaved { made, compiler }
    }

    pub fn for_saving(&self) -> Option<Box<Origin>> {
        // The code of a running program stays that of one commit.
        static CHECKOUT: OnceLock<Origin> = OnceLock::new();
        match self {
            Self::Known(origin) => origin.clone(),
            Self::Unsaved { made, compiler } => Some(Box::new(Origin {
                date: date_of(*made),
                compiler: compiler.as_deref().map(str::to_owned),
                ..(CHECKOUT.get_or_init(|| Origin::of_checkout(Path::new(".")))).clone()
            })),
        }
    }
}

/// A result equals the one that is loaded from its saved form.
impl PartialEq for Stamp {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Origin {
    /// The working tree that holds `folder`, now. With no git or no repository it has only a date.
    pub fn of_checkout(folder: &Path) -> Self {
        let origin = Self::of_commit(folder, "HEAD");
        Self {
            tree: origin.tree.and_then(|_| state_of_tree(folder)),
            ..origin
        }
    }

    /// A commit of the repository that holds `folder`.
    pub fn of_commit(folder: &Path, commit: &str) -> Self {
        let shown = git_in(folder)
            .args(["rev-list", "--timestamp", "--max-count=1", commit, "--"])
            .output();
        let line = (shown.ok()).and_then(|it| String::from_utf8(it.stdout).ok());
        let found = line.as_deref().and_then(|it| it.trim().split_once(' '));
        Self {
            commit: found.map(|it| it.1.to_owned()),
            tree: found.map(|_| Tree::Clean),
            committed: found.and_then(|it| date_at(it.0.parse().ok()?)),
            date: date_of(SystemTime::now()),
            ..Self::default()
        }
    }
}

/// Git, set to write nothing that it was not asked to.
pub fn git_in(folder: &Path) -> Command {
    let mut command = Command::new("git");
    // A hook gets these, and they would lead a submodule's commands to the outer repository.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        // Removing one copies all the others to the heap.
        if env::var_os(variable).is_some() {
            command.env_remove(variable);
        }
    }
    command.args(["--no-optional-locks", "-c", "core.fsmonitor=false", "-C"]);
    command.arg(folder).stdin(Stdio::null());
    command
}

fn state_of_tree(folder: &Path) -> Option<Tree> {
    let mut command = git_in(folder);
    command.args(["status", "--porcelain", "--untracked-files=no"]);
    let mut git = (command.stdout(Stdio::piped()).stderr(Stdio::null()))
        .spawn()
        .ok()?;
    let has_changes = (git.stdout.take()).is_some_and(|mut it| it.read_exact(&mut [0]).is_ok());
    let has_succeeded = git.wait().is_ok_and(|it| it.success());
    match has_changes {
        true => Some(Tree::Dirty),
        false => has_succeeded.then_some(Tree::Clean),
    }
}

fn date_of(time: SystemTime) -> Option<String> {
    date_at(time.duration_since(UNIX_EPOCH).ok()?.as_secs())
}

fn date_at(seconds: u64) -> Option<String> {
    let time = (seconds < END_OF_DATES).then(|| UNIX_EPOCH + Duration::from_secs(seconds))?;
    Some(humantime::format_rfc3339_seconds(time).to_string())
}
