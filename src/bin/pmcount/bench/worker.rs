//! A process for each benchmark. The translator waits for any child of its process, and so can run
//! only one command at a time. A worker also gives a hung benchmark something to be killed with.

use std::io::{self, BufRead, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpid};
use pmcount::bench::Summary;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::build::Suite;
use super::counting::{self, Benchmark};
use super::harness::{Executable, Harness, Listing};
use super::problem::{Problem, ProblemKind};
use super::transcript::Transcript;
use crate::shared::output;

#[derive(Serialize, Deserialize)]
enum Job {
    List(Harness, Executable),
    Count(Benchmark),
}

pub fn list(suite: &Suite, harness: Harness, timeout: Duration) -> Result<Listing, Problem> {
    let job = Job::List(harness, suite.start.program.clone());
    delegate(suite, harness, &job, timeout)
}

pub fn count(suite: &Suite, benchmark: Benchmark, timeout: Duration) -> Result<Summary, Problem> {
    delegate(suite, benchmark.harness, &Job::Count(benchmark), timeout)?
}

/// The hidden subcommand. It reads a job as a line of JSON, and prints the answer as another.
pub fn work() -> anyhow::Result<ExitCode> {
    let job = io::stdin()
        .lock()
        .lines()
        .next()
        .context("no job was given")??;
    let job = serde_json::from_str(&job)?;
    // Standard input ends when the parent has died, in whatever way.
    thread::spawn(|| {
        let _ = io::stdin().read_to_end(&mut Vec::new());
        let _ = killpg(getpid(), Signal::SIGKILL);
    });
    let answer = match job {
        Job::List(harness, program) => serde_json::to_string(&harness.list(&program)),
        Job::Count(benchmark) => serde_json::to_string(&counting::count(&benchmark)),
    }?;
    output::print(|out| writeln!(out, "{answer}"))?;
    Ok(ExitCode::SUCCESS)
}

fn delegate<T: DeserializeOwned>(
    suite: &Suite,
    harness: Harness,
    job: &Job,
    timeout: Duration,
) -> Result<T, Problem> {
    let cannot_start = "cannot start a process for it";
    let printed = tempfile::tempfile().context(cannot_start)?;
    // A benchmark is ended before it can remove its temporary files, and may share their names.
    let scratch = tempfile::tempdir().context(cannot_start)?;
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
    command.stderr(printed.try_clone().context(cannot_start)?);
    let mut worker = command.spawn().context(cannot_start)?;
    let answer = answer_of(&mut worker, job, timeout);
    // The group's number stays taken until the worker has been waited for.
    let _ = killpg(Pid::from_raw(worker.id().cast_signed()), Signal::SIGKILL);
    let status = worker.wait().context("cannot wait for its process")?;
    let problem = match answer?.map(|line| serde_json::from_str(&line)) {
        Some(Ok(answer)) => return Ok(answer),
        Some(Err(_)) => Problem::failure(format!(
            "the process that counted it ended early ({status})"
        )),
        None => Problem::new(
            ProblemKind::TimedOut,
            format!(
                "it had not finished after {} s; --timeout allows more",
                timeout.as_secs()
            ),
        ),
    };
    Err(problem.with_output(&Transcript::whole(printed).end()))
}

/// `None` if the time ran out.
fn answer_of(worker: &mut Child, job: &Job, timeout: Duration) -> anyhow::Result<Option<String>> {
    let pipes = worker.stdin.as_mut().zip(worker.stdout.take());
    let (input, output) = pipes.context("its process has no pipes")?;
    writeln!(input, "{}", serde_json::to_string(job)?)?;
    let (sender, answers) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let line = io::BufReader::new(output).lines().next();
        sender.send(line.and_then(Result::ok).unwrap_or_default())
    })?;
    Ok(answers.recv_timeout(timeout).ok())
}
