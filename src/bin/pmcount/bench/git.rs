//! Reading commits. Nothing here writes to the repository, its index or its working tree.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use pmcount::__program::{Origin, git_in};

use super::tool::output_of;

/// All their results are in memory together.
const MOST_COMMITS: usize = 1000;

pub struct Repository {
    pub top: PathBuf,
}

impl Repository {
    pub fn holding(folder: &Path) -> anyhow::Result<Self> {
        let top = output_of(git_in(folder).args(["rev-parse", "--show-toplevel"]))?;
        let top = top.strip_suffix(b"\n").unwrap_or(&top);
        Ok(Self {
            top: OsStr::from_bytes(top).into(),
        })
    }

    /// The full hash of a commit.
    pub fn resolve(&self, reference: &str) -> anyhow::Result<String> {
        let mut command = git_in(&self.top);
        command.args(["rev-parse", "--verify", "--quiet", "--end-of-options"]);
        let found = (command
            .arg(format!("{}^{{commit}}", reference.trim()))
            .output())
        .context("cannot run git")?;
        ensure!(
            found.status.success(),
            "there is no commit `{reference}` in {:?}; fetch it first if this is a shallow clone, as in CI",
            self.top
        );
        Ok(String::from_utf8_lossy(&found.stdout).trim().to_owned())
    }

    /// The commits of `A..B` along first parents, oldest first, after the one that they start from.
    pub fn range(&self, range: &str) -> anyhow::Result<Vec<String>> {
        let ends = range.split_once("..").filter(|_| !range.contains("..."));
        let (start, end) = ends.with_context(|| {
            format!("`{range}` is no range of commits; write `A..B`, or `A..` to end at HEAD")
        })?;
        let [start, end] = [start, end].map(|it| if it.trim().is_empty() { "HEAD" } else { it });
        let hashes = format!("{}..{}", self.resolve(start)?, self.resolve(end)?);
        let options = ["rev-list", "--first-parent", "--parents", &hashes, "--"];
        let listed = String::from_utf8(output_of(git_in(&self.top).args(options))?)?;
        let oldest = (listed.lines().last())
            .with_context(|| format!("`{range}` has no commits; the older one comes first"))?;
        let own = listed.lines().rev().filter_map(|it| it.split(' ').next());
        let commits = Vec::from_iter(
            (oldest.split(' ').nth(1).into_iter())
                .chain(own)
                .map(str::to_owned),
        );
        ensure!(
            commits.len() <= MOST_COMMITS,
            "`{range}` has over {MOST_COMMITS} commits; `git bisect run` searches a longer range"
        );
        Ok(commits)
    }

    pub fn has_file(&self, commit: &str, path: &Path) -> bool {
        let path = path.strip_prefix(&self.top).unwrap_or(path);
        let listed = output_of(git_in(&self.top).args(["ls-tree", commit, "--"]).arg(path));
        listed.is_ok_and(|it| !it.is_empty())
    }

    /// What results record of a commit, or with `None` of the working tree.
    pub fn origin_of(&self, commit: Option<&str>) -> Origin {
        let ask = |question: &[&str]| {
            let answer = output_of(git_in(&self.top).args(question)).ok()?;
            Some(String::from_utf8_lossy(&answer).trim().to_owned())
        };
        let name = commit.unwrap_or("HEAD");
        let subject = ask(&[
            "rev-list",
            "--max-count=1",
            "--encoding=UTF-8",
            "--format=%s",
            name,
            "--",
        ]);
        let is_whole =
            ask(&["rev-parse", "--is-shallow-repository"]).is_some_and(|it| it == "false");
        let ancestors = is_whole.then(|| ask(&["rev-list", "--count", name, "--"]));
        Origin {
            subject: subject.and_then(|it| Some(it.split_once('\n')?.1.to_owned())),
            ancestors: ancestors
                .flatten()
                .and_then(|it| it.parse::<u64>().ok()?.checked_sub(1)),
            ..match commit {
                Some(commit) => Origin::of_commit(&self.top, commit),
                None => Origin::of_checkout(&self.top),
            }
        }
    }

    /// Writes a commit's files into `folder`, with those of the submodules that are checked out here.
    /// `git archive` would leave out whatever is not meant to be released, as benchmarks often are not.
    pub fn export(&self, commit: &str, folder: &Path) -> anyhow::Result<()> {
        std::fs::create_dir_all(folder)?;
        let scratch = tempfile::tempdir()?;
        let git = || {
            let mut command = git_in(&self.top);
            command.env("GIT_INDEX_FILE", scratch.path().join("index"));
            command.arg("--work-tree").arg(folder);
            for setting in ["core.splitIndex=false", "core.sparseCheckout=false"] {
                command.args(["-c", setting]);
            }
            command
        };
        output_of(git().args(["read-tree", "--no-recurse-submodules", commit]))?;
        output_of(git().args(["checkout-index", "--all", "--force"]))?;
        let entries = output_of(git_in(&self.top).args(["ls-tree", "-r", "-z", commit]))?;
        for entry in entries.split(|it| *it == 0) {
            let submodule = entry.strip_prefix(b"160000 commit ").and_then(|rest| {
                let (commit, path) = rest.split_at(rest.iter().position(|it| *it == b'\t')?);
                Some((str::from_utf8(commit).ok()?, OsStr::from_bytes(&path[1..])))
            });
            if let Some((commit, path)) = submodule
                && self.top.join(path).join(".git").exists()
            {
                let top = self.top.join(path);
                (Self { top }.export(commit, &folder.join(path)))
                    .with_context(|| format!("cannot check out the submodule {path:?}"))?;
            }
        }
        Ok(())
    }
}
