//! `pmcount run`: a command with less noise.

mod clock;

use std::ffi::OsString;
use std::process::ExitCode;

use pmcount::__program::die_like;

use crate::shared::steadying::Steadying;

/// Run a command with less noise: ASLR and jemalloc's timed purge off, and more on request
///
/// Each measure is reported on stderr as applied or refused, and a refusal does not stop the run.
/// The exit status is the command's.
#[derive(clap::Args)]
pub struct Arguments {
    /// Print warnings only
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    steadying: Steadying,

    #[command(flatten)]
    clock: clock::Clock,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut launcher = arguments.steadying.launcher(&arguments.command)?;
    launcher.is_quiet = arguments.quiet;
    launcher.launch.tells_command = true;
    Ok(die_like(arguments.clock.run(&mut launcher)?).into())
}
