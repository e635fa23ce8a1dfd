//! Starting a command with the measures that it can inherit.
//!
//! Personality, affinity, priority and seccomp filters all belong to a thread. So a new thread takes
//! them, reads them back and starts the command, and the calling thread is left as it was.

use std::ffi::OsString;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{env, fmt, io, panic, thread};

use super::fixed_random::{self, Listener};
use super::portable;
use crate::host::steady::keep;
use crate::host::steady::outcome::{Effect, Measure, SteadyRefusal, Unfixed, write_line};
use crate::host::steady::record::{self, AnyMeasure, Measures};
use crate::host::steady::thread::{pin, raise_priority};
use crate::sys::launch as sys;
use crate::sys::launch::Forwarding;

/// jemalloc reads the first. The Rust crates that bundle it with a prefix read the second.
const JEMALLOC_VARIABLES: [&str; 2] = ["MALLOC_CONF", "_RJEM_MALLOC_CONF"];
const DECAY_OPTIONS: [&str; 2] = ["dirty_decay_ms", "muzzy_decay_ms"];
/// Without it, perl seeds its hashes from `/dev/urandom`, which only the translator can fix.
const PERL_SEED: &str = "PERL_HASH_SEED";

/// The measures for a command.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Turns ASLR off.
    pub fixed_addresses: bool,
    /// Makes jemalloc purge at once, and not on a timer.
    pub untimed_purge: bool,
    /// Makes the kernel's random bytes repeatable, except for Cargo and its tools.
    pub fixed_random: bool,
    /// Pins what glibc chooses by CPU, and the stack's place in its page.
    pub portable: bool,
    /// Says that the translator answers `cpuid`, so glibc's choices need no pinning.
    pub has_fixed_cpu: bool,
    /// Where the command may run.
    pub placement: CpuChoice,
    /// Takes the lowest real-time priority.
    pub realtime: bool,
    /// Tells the command what is in force, through its environment, for the results that it saves.
    pub tells_command: bool,
}

/// Where a command may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuChoice {
    /// Wherever this process may.
    Anywhere,
    /// On the quietest CPU. The first run chooses it, and later ones keep it.
    Quietest,
    /// On this CPU.
    Cpu(u32),
}

/// A measure for a command, applied or refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    subject: AnyMeasure,
    result: Result<Effect, SteadyRefusal>,
}

impl Setting {
    /// Whether the kernel, when asked afterwards, showed it in force.
    pub fn is_applied(&self) -> bool {
        self.result.is_ok()
    }

    /// Whether the command's `getrandom` is predictable because of it.
    pub fn weakens_keys(&self) -> bool {
        self.subject == AnyMeasure::Random && self.is_applied()
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.subject {
            AnyMeasure::Aslr => write_line(f, "ASLR off", &self.result),
            AnyMeasure::Purge => write_line(f, "jemalloc's timed purge off", &self.result),
            AnyMeasure::Random => write_line(f, "fixed getrandom", &self.result),
            AnyMeasure::Portable => write_line(f, "glibc's choices by CPU pinned", &self.result),
            AnyMeasure::Thread(measure) => write_line(f, measure, &self.result),
        }
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug)]
pub struct Ended {
    /// The command's own status.
    pub status: ExitStatus,
    /// The time from just before the command was started until it had ended.
    pub elapsed: Duration,
    /// This process was asked to end meanwhile, as by Ctrl-C, and should start nothing more.
    pub was_interrupted: bool,
    /// What did not get fixed random bytes, although they were asked for.
    pub unfixed: Unfixed,
}

/// A way to start a command and wait for it.
pub type Execute<'a> =
    dyn FnMut(&mut Command, &mut dyn FnMut(u32)) -> io::Result<ExitStatus> + Send + 'a;

impl Launch {
    /// Has `execute` run `command` to its end, and passes signals on to it. `report` is called before
    /// it starts. `execute` tells its second argument the command's process id.
    pub fn run(
        &mut self,
        command: &mut Command,
        report: impl FnOnce(&[Setting]) + Send,
        execute: &mut Execute<'_>,
    ) -> io::Result<Ended> {
        let (until_ended, running) = io::pipe()?;
        let (server, listeners) = mpsc::channel();
        thread::scope(|scope| {
            let starter = thread::Builder::new().spawn_scoped(scope, move || {
                let _running = running;
                self.run_on_this_thread(command, server, report, execute)
            })?;
            let serve = |listener| fixed_random::serve(listener, &until_ended);
            let unfixed = listeners.recv().map(serve).unwrap_or_default();
            let ended = starter
                .join()
                .unwrap_or_else(|payload| panic::resume_unwind(payload))?;
            Ok(Ended { unfixed, ..ended })
        })
    }

    fn run_on_this_thread(
        &mut self,
        command: &mut Command,
        server: Sender<Listener>,
        report: impl FnOnce(&[Setting]),
        execute: &mut Execute<'_>,
    ) -> io::Result<Ended> {
        let mut settings = Vec::new();
        let mut record = |subject, result| settings.push(Setting { subject, result });
        if self.fixed_addresses {
            record(AnyMeasure::Aslr, disable_aslr());
        }
        if self.untimed_purge {
            record(AnyMeasure::Purge, stop_timed_purge(command));
        }
        if self.fixed_random {
            let installed = fixed_random::install(server);
            if installed.is_ok() && env::var_os(PERL_SEED).is_none() {
                command.env(PERL_SEED, "1");
            }
            record(AnyMeasure::Random, installed.map(|()| Effect::Plain));
        }
        if self.portable {
            let pinned = match self.has_fixed_cpu {
                true => Ok(Effect::Plain),
                false => portable::pin_glibc(command),
            };
            record(AnyMeasure::Portable, pinned);
        }
        let mut guards = Vec::new();
        let attempt = match self.placement {
            CpuChoice::Anywhere => None,
            CpuChoice::Quietest => Some(pin(None)),
            CpuChoice::Cpu(cpu) => Some(pin(Some(cpu))),
        };
        if let Some(attempt) = attempt {
            if let Ok((_, Effect::Cpu(cpu))) = attempt {
                self.placement = CpuChoice::Cpu(cpu);
            }
            record(AnyMeasure::Thread(Measure::Pin), keep(attempt, &mut guards));
        }
        if self.realtime {
            let raised = keep(raise_priority(), &mut guards);
            record(AnyMeasure::Thread(Measure::Realtime), raised);
        }
        report(&settings);
        if self.tells_command {
            command.env(record::VARIABLE, record_of(&settings).encoded());
        }
        if self.portable {
            portable::align_stack(command);
        }

        let forwarding = Forwarding::start();
        let start = Instant::now();
        let status = execute(command, &mut |process| {
            forwarding.send_to(Some(process));
            // The command has inherited them.
            guards.clear();
        });
        forwarding.send_to(None);
        Ok(Ended {
            elapsed: start.elapsed(),
            status: status?,
            was_interrupted: sys::interruption().is_some(),
            unfixed: Unfixed::default(),
        })
    }
}

/// What is in force for a command with these settings. It keeps those of an outer `pmcount run`.
pub(crate) fn record_of(settings: &[Setting]) -> Measures {
    let add = |record: Measures, it: &Setting| record.with(it.subject, it.is_applied());
    settings.iter().fold(Measures::inherited(), add)
}

fn disable_aslr() -> Result<Effect, SteadyRefusal> {
    let is_off = sys::disable_aslr().map_err(SteadyRefusal::call("personality"))?;
    is_off
        .then_some(Effect::Plain)
        .ok_or(SteadyRefusal::NoEffect)
}

/// Adds the decay times that the user has not set.
fn stop_timed_purge(command: &mut Command) -> Result<Effect, SteadyRefusal> {
    let mut result = Ok(Effect::Plain);
    for variable in JEMALLOC_VARIABLES {
        let own = env::var_os(variable).unwrap_or_default();
        let text = own.to_string_lossy();
        let mut parts = Vec::new();
        for option in DECAY_OPTIONS {
            // jemalloc takes the last of several.
            match text
                .rsplit(',')
                .find_map(|pair| pair.strip_prefix(option)?.strip_prefix(':'))
            {
                None => parts.push(OsString::from(format!("{option}:0"))),
                Some("0" | "-1") => {}
                Some(_) => result = Err(SteadyRefusal::OwnDecay(variable)),
            }
        }
        parts.extend((!own.is_empty()).then(|| own.clone()));
        command.env(variable, parts.join(",".as_ref()));
    }
    result
}
