//! The command line of `pmcount stat`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use pmcount::bench::Repeat;

use crate::shared::output;
use crate::shared::steadying::Steadying;

/// Count a whole command and its children, over repeated runs
#[derive(clap::Args)]
#[command(
    after_help = "The exit status, or the signal, is the command's. It is 1 if the command cannot \
                  be started or counted."
)]
pub struct Arguments {
    /// Events to count, as in `instructions,page-faults:uk`; can be repeated [default: the usual
    /// ones that can be counted here]
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub events: Vec<String>,
    /// Count this many runs
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = runs_from(1))]
    pub repeat: usize,
    /// Run the command this many times first, and leave those runs out
    #[arg(short, long, value_name = "N", default_value_t = 0, value_parser = runs_from(0))]
    pub warm_up: usize,
    /// Count runs that fail too, and go on [default: stop at the first]
    #[arg(long)]
    pub ignore_failure: bool,
    /// Short for --ignore-failure. Unlike in perf, children are still counted
    #[arg(short = 'i')]
    pub ignore_failure_in_short: bool,
    /// Save the results as JSON, for `pmcount diff`, if all the runs are made
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Name the saved result; `pmcount diff` compares results of the same name
    #[arg(long, default_value = "command")]
    pub name: String,
    /// Print the results as JSON, and send the command's output to stderr
    #[arg(long)]
    pub json: bool,
    /// Discard the command's standard output, and do not list the steadying that was applied
    #[arg(short, long)]
    pub quiet: bool,
    /// Never show a progress bar
    #[arg(long)]
    pub no_progress: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub steadying: Steadying,
}

fn runs_from(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=Repeat::MAX_RUNS as u64)
}

/// `perf stat` has these options too, with other meanings.
pub fn note_differences_from_perf(arguments: &Arguments) {
    if arguments.ignore_failure_in_short {
        output::note("-i is --ignore-failure; unlike in perf, children are still counted");
    }
    if let Some(cpu) = arguments.steadying.cpu() {
        output::note(format_args!(
            "--cpu pins the command; unlike in perf, only the command is counted, and not all \
             that runs on CPU {cpu}"
        ));
    }
}
