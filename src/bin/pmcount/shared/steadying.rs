//! The steadying options that `run`, `stat` and `compare` share, and running a command with them.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::process::{Command, ExitStatus};

use anyhow::{Context, anyhow};
use pmcount::__program::{CpuChoice, Execute, Launch, Setting};

use super::output;

pub use pmcount::__program::Ended;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Steadying")]
#[group(requires = "command")]
pub struct Steadying {
    /// Keep the command and its threads on the quietest of the allowed CPUs
    #[arg(long)]
    pin: bool,

    /// Keep the command and its threads on this CPU. Unlike in perf, other tasks on it are not counted
    #[arg(long, value_name = "N")]
    pub cpu: Option<u32>,

    /// Run ahead of all ordinary tasks
    #[arg(long)]
    realtime: bool,

    /// Make random bytes repeatable, and with them the order of a HashMap. Unsafe for keys
    #[arg(long)]
    fixed_random: bool,

    /// Give the same count on every x86-64 CPU, by pinning glibc's routines. Implies --fixed-random
    #[arg(long, conflicts_with = "keep_aslr")]
    pub portable: bool,

    /// Leave address space layout randomization on
    #[arg(long)]
    keep_aslr: bool,

    /// Leave jemalloc's timed purge on
    #[arg(long)]
    keep_purge: bool,
}

impl Steadying {
    /// `command` is a program and its arguments.
    pub fn launcher(&self, command: &[OsString]) -> anyhow::Result<Launcher> {
        let (program, arguments) = command.split_first().context("no command was given")?;
        let mut command = Command::new(program);
        command.args(arguments);
        let launch = Launch {
            fixed_addresses: !self.keep_aslr,
            untimed_purge: !self.keep_purge,
            fixed_random: self.fixed_random || self.portable,
            portable: self.portable,
            has_fixed_cpu: false,
            placement: match (self.cpu, self.pin) {
                (Some(cpu), _) => CpuChoice::Cpu(cpu),
                (None, true) => CpuChoice::Quietest,
                (None, false) => CpuChoice::Anywhere,
            },
            realtime: self.realtime,
            tells_command: false,
        };
        Ok(Launcher {
            command,
            launch,
            is_quiet: false,
            settings: Vec::new(),
            said: Vec::new(),
            shortfalls: Vec::new(),
        })
    }
}

/// Runs one command any number of times, and says each thing about it once.
pub struct Launcher {
    /// The command, whose streams a caller may redirect.
    pub command: Command,
    /// Leaves out the notes on measures that were applied.
    pub is_quiet: bool,
    pub launch: Launch,
    /// The measures of the last run.
    pub settings: Vec<Setting>,
    /// The warnings so far about steadying that was refused or did not hold.
    pub shortfalls: Vec<String>,
    said: Vec<String>,
}

impl Launcher {
    /// Takes the CPU that `other` chose, and does not repeat what it has said.
    pub fn follow(&mut self, other: &Self) {
        self.launch.placement = other.launch.placement;
        self.said.clone_from(&other.said);
    }

    /// Starts the command and waits for it. It inherits the calling thread's counters, and nothing
    /// else that is started here calls `exec`.
    pub fn run(&mut self) -> anyhow::Result<Ended> {
        let (ended, ()) = self.run_by(|command, started| {
            let mut child = command.spawn()?;
            started(child.id());
            Ok((child.wait()?, ()))
        })?;
        Ok(ended)
    }

    /// Has `execute` run the command and tell its second argument the process id. Also returns what it found.
    pub fn run_by<T: Send>(
        &mut self,
        mut execute: impl FnMut(&mut Command, &mut dyn FnMut(u32)) -> io::Result<(ExitStatus, T)> + Send,
    ) -> anyhow::Result<(Ended, T)> {
        let mut outcome = None;
        let ended = self.launch_by(&mut |command, started| {
            let (status, found) = execute(command, started)?;
            outcome = Some(found);
            Ok(status)
        })?;
        Ok((ended, outcome.context("the command did not run")?))
    }

    fn launch_by(&mut self, execute: &mut Execute<'_>) -> anyhow::Result<Ended> {
        let (said, is_quiet) = (&mut self.said, self.is_quiet);
        let mut say = |print: fn(String), message: String| {
            if !said.contains(&message) {
                said.push(message.clone());
                print(message);
            }
        };
        let mut shortfalls = Vec::new();
        let report = |settings: &[Setting]| {
            settings.clone_into(&mut self.settings);
            for setting in settings {
                if !setting.is_applied() {
                    say(output::warning, setting.to_string());
                    shortfalls.push(setting.to_string());
                } else if !is_quiet {
                    say(output::note, setting.to_string());
                }
            }
            if settings.iter().any(Setting::weakens_keys) {
                let message = "--fixed-random is unsafe for keys: anyone can predict the keys, \
                               tokens and nonces that the command makes";
                say(output::warning, message.to_owned());
            }
        };
        let ended = self
            .launch
            .run(&mut self.command, report, execute)
            .map_err(|error| {
                let program = self.command.get_program().to_string_lossy();
                match error.kind() {
                    ErrorKind::NotFound if !program.contains('/') => {
                        anyhow!("cannot run `{program}`: command not found in PATH")
                    }
                    _ => anyhow!("cannot run `{program}`: {error}"),
                }
            })?;
        if ended.unfixed.calls > 0 {
            let message = "some getrandom calls were not fixed, because their process may not be \
                           written to: it is not dumpable, or kernel.yama.ptrace_scope forbids it";
            say(output::warning, message.to_owned());
            shortfalls.push(message.to_owned());
        }
        shortfalls.retain(|shortfall| !self.shortfalls.contains(shortfall));
        self.shortfalls.extend(shortfalls);
        if ended.unfixed.cargo && !is_quiet {
            let message = "Cargo, its compilers and build scripts got real random bytes; only the \
                           programs that it ran got fixed ones";
            say(output::note, message.to_owned());
        }
        if ended.unfixed.descendants && !is_quiet {
            let message = "the command left processes running, which now get real random bytes";
            say(output::note, message.to_owned());
        }
        Ok(ended)
    }
}
