//! `pmcount run`: a command with less noise, or with clocks that count an event.

use std::ffi::OsString;
use std::process::{ExitCode, ExitStatus};

use pmcount::__program::{ClockOptions, die_like, run_clocked};
use pmcount::{Event, Unit};

use crate::shared::output;
use crate::shared::steadying::{Launcher, Steadying};

/// Run a command with less noise: ASLR and jemalloc's timed purge off, and more on request
///
/// Each measure is reported on stderr as applied or refused, and a refusal does not stop the run.
/// The exit status is the command's.
#[derive(clap::Args)]
pub struct RunArguments {
    /// Print warnings only
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    steadying: Steadying,

    #[command(flatten)]
    clock: ClockArguments,
}

pub fn run(arguments: RunArguments) -> anyhow::Result<ExitCode> {
    let mut launcher = arguments.steadying.launcher(&arguments.command)?;
    launcher.is_quiet = arguments.quiet;
    launcher.launch.tells_command = true;
    Ok(die_like(arguments.clock.run(&mut launcher)?).into())
}

#[derive(clap::Args)]
#[command(next_help_heading = "Clock")]
struct ClockArguments {
    /// Make the command's monotonic and CPU-time clocks count this event, one to a nanosecond
    #[arg(long = "clock", value_name = "EVENT")]
    event: Option<String>,

    /// Give each thread a monotonic clock of its own, as a profiler wants
    #[arg(long, requires = "event")]
    per_thread: bool,
}

impl ClockArguments {
    /// Runs the command, on the real clock unless an event was named.
    fn run(&self, launcher: &mut Launcher) -> anyhow::Result<ExitStatus> {
        let Some(name) = &self.event else {
            return Ok(launcher.run()?.status);
        };
        let event: Event = name.parse()?;
        let options = ClockOptions::new(event, self.per_thread, launcher.launch.portable)?;
        let (ended, clocked) =
            launcher.run_by(|command, started| run_clocked(command, options, started))?;
        for gap in &clocked.gaps {
            output::warning(format_args!(
                "{gap}, so its clock did not count from then on"
            ));
        }
        if let Some(error) = &clocked.clock.unmarked_profile {
            output::warning(format_args!(
                "a profile of rustc's counts `{event}`, but could not be changed to say so: {error}"
            ));
        }
        if launcher.is_quiet {
            return Ok(ended.status);
        }
        output::note(format_args!(
            "each nanosecond of the clock was one `{event}`"
        ));
        if clocked.clock.waited > 0 {
            let waited = output::quantity(clocked.clock.waited, Unit::Nanoseconds);
            output::note(format_args!(
                "waits and timers also advanced it by {waited}"
            ));
        }
        if clocked.left_threads_running {
            output::note("the command left processes running, which now see the real clock");
        }
        Ok(ended.status)
    }
}
