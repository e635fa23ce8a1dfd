//! Exit statuses under `git bisect run`, which takes any from 1 to 124 to mean that the commit is bad.

use std::process::ExitCode;
use std::{fs, iter};

use anyhow::{Context, ensure};

use super::arguments::BenchArguments;
use crate::shared::output;

/// This commit cannot be judged.
const SKIP: u8 = 125;
/// No commit could be, with this command line.
pub const ABORT: u8 = 128;

/// Marks an error that every step of a search would meet.
#[derive(Debug, thiserror::Error)]
#[error("there is no base to compare with")]
pub struct Mistake;

/// Git sets no variable for its command, and a script may stand between the two.
pub fn is_running() -> bool {
    let parent = |process: &String| {
        let status = fs::read(format!("/proc/{process}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let id = status.lines().find_map(|it| it.strip_prefix("PPid:"))?;
        Some(id.trim().to_owned())
    };
    iter::successors(parent(&"self".to_owned()), parent).any(|process| {
        let line = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
        let line = String::from_utf8_lossy(&line);
        let words = Vec::from_iter(line.split('\0'));
        // An alias shows only in the process that git starts for it.
        let is_run =
            words.contains(&"--bisect-run") || words.windows(2).any(|it| it == ["bisect", "run"]);
        is_run
            && words[0]
                .rsplit('/')
                .next()
                .is_some_and(|it| it.starts_with("git"))
    })
}

/// A base that follows the checkout would give each commit another standard.
pub fn check(arguments: &BenchArguments) -> anyhow::Result<()> {
    let Some(base) = &arguments.base else {
        return Ok(());
    };
    let start = base.trim().split(['~', '^', '@']).next();
    ensure!(
        !start.is_some_and(|it| it.is_empty() || it.eq_ignore_ascii_case("HEAD")),
        "`{base}` moves with each step of `git bisect`; give --base the good commit's hash or tag"
    );
    (arguments.comparing.gate.has_limits().then_some(()))
        .context("with no --max-increase, `git bisect` would take every commit to be good")
}

pub fn abort(error: anyhow::Error) -> ExitCode {
    output::error(&error);
    ExitCode::from(ABORT)
}

pub fn skip(error: anyhow::Error) -> ExitCode {
    if error.is::<Mistake>() {
        return abort(error);
    }
    output::error(&error);
    output::note(format_args!(
        "exiting with {SKIP}, so that `git bisect` skips this commit"
    ));
    ExitCode::from(SKIP)
}
