//! The processes that count benchmarks. The translator waits for any child of its process, and so can run
//! only one command at a time. A worker also gives a hung benchmark something to be killed with.

use std::fs::{self, File};
use std::io::{self, BufRead, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpid};
use pmcount::__program::Unwinder;
use pmcount::bench::Summary;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::build::Suite;
use super::counting::{self, Benchmark, Counted};
use super::harness::{Executable, Harness, Listing};
use super::problem::{Problem, ProblemKind};
use super::transcript::Transcript;
use crate::shared::output;

const CANNOT_START: &str = "cannot start a process for it";

#[derive(Serialize, Deserialize)]
enum Job {
    List(Harness, Executable),
    Count(Benchmark),
}

/// It serves one suite, and keeps its symbols and its translated code from one benchmark to the next.
pub struct Worker {
    process: Child,
    answers: Receiver<String>,
    printed: File,
    /// A benchmark is ended before it can remove its temporary files, and may share their names.
    scratch: TempDir,
}

/// The hidden subcommand. It reads each job as a line of JSON, and prints the answer as another.
pub fn work() -> anyhow::Result<ExitCode> {
    let (sender, jobs) = mpsc::channel();
    // Standard input ends when the parent has died, in whatever way.
    thread::spawn(move || {
        (io::stdin().lines().map_while(Result::ok)).for_each(|job| _ = sender.send(job));
        let _ = killpg(getpid(), Signal::SIGKILL);
    });
    let mut unwinder = None;
    for job in jobs {
        let answer = match serde_json::from_str(&job)? {
            Job::List(harness, program) => serde_json::to_string(&harness.list(&program)),
            Job::Count(benchmark) => {
                let open = || Unwinder::new(&benchmark.program.path);
                let unwinder = unwinder.get_or_insert_with(open);
                serde_json::to_string(&counting::count(&benchmark, unwinder))
            }
        }?;
        output::print(|out| writeln!(out, "{answer}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Worker {
    pub fn start(suite: &Suite, harness: Harness) -> anyhow::Result<Self> {
        let printed = tempfile::tempfile().context(CANNOT_START)?;
        let scratch = tempfile::tempdir().context(CANNOT_START)?;
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("pmcount")
            .args(["bench-helper", "worker"])
            .process_group(0);
        command.current_dir(&suite.start.folder);
        command
            .env_clear()
            .envs(suite.start.variables.iter().cloned())
            .env("TMPDIR", scratch.path());
        for (name, value) in harness.variables() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(printed.try_clone().context(CANNOT_START)?);

        let mut process = command.spawn().context(CANNOT_START)?;
        let output = process.stdout.take().context("its process has no pipes")?;
        let (sender, answers) = mpsc::channel();
        let worker = Self {
            process,
            answers,
            printed,
            scratch,
        };
        let lines = io::BufReader::new(output).lines().map_while(Result::ok);
        let pass_on = move || lines.for_each(|line| _ = sender.send(line));
        thread::Builder::new()
            .spawn(pass_on)
            .context(CANNOT_START)?;
        Ok(worker)
    }

    pub fn list(
        mut self,
        suite: &Suite,
        harness: Harness,
        timeout: Duration,
    ) -> Result<Listing, Problem> {
        self.ask(&Job::List(harness, suite.start.program.clone()), timeout)
    }

    /// Gives the worker back, unless the benchmark has left something behind that another could notice.
    pub fn count(
        mut self,
        benchmark: Benchmark,
        timeout: Duration,
    ) -> Result<(Summary, Option<Self>), Problem> {
        let counted: Counted =
            self.ask::<Result<_, Problem>>(&Job::Count(benchmark), timeout)??;
        let has_no_files = fs::read_dir(&self.scratch).is_ok_and(|mut it| it.next().is_none());
        let is_wiped = self.printed.set_len(0).and(self.printed.rewind()).is_ok();
        let is_fresh = has_no_files && is_wiped && !counted.left_processes;
        Ok((counted.summary, is_fresh.then_some(self)))
    }

    fn ask<T: DeserializeOwned>(&mut self, job: &Job, timeout: Duration) -> Result<T, Problem> {
        let input = self
            .process
            .stdin
            .as_mut()
            .context("its process has no pipes")?;
        let job = serde_json::to_string(job).context("cannot describe it")?;
        // A worker that has died gives no answer.
        let _ = writeln!(input, "{job}");
        let answer = self.answers.recv_timeout(timeout);
        if let Some(answer) = answer
            .as_ref()
            .ok()
            .and_then(|it| serde_json::from_str(it).ok())
        {
            return Ok(answer);
        }
        self.kill();
        let problem = if answer == Err(RecvTimeoutError::Timeout) {
            let seconds = timeout.as_secs();
            let reason = format!("it had not finished after {seconds} s; --timeout allows more");
            Problem::new(ProblemKind::TimedOut, reason)
        } else {
            let status = self.process.wait().context("cannot wait for its process")?;
            Problem::failure(format!(
                "the process that counted it ended early ({status})"
            ))
        };
        let printed = self.printed.try_clone().context("cannot read its output")?;
        Err(problem.with_output(&Transcript::whole(printed).end()))
    }

    /// The group's number stays taken only until the worker has been waited for, so this acts once.
    fn kill(&mut self) {
        if let Some(_input) = self.process.stdin.take() {
            let _ = killpg(
                Pid::from_raw(self.process.id().cast_signed()),
                Signal::SIGKILL,
            );
            let _ = self.process.wait();
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}
