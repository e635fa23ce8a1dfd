//! The command line of `pmcount stat`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;

use super::options::{CountingOptions, runs_from};
use super::watched::Watched;
use crate::shared::steadying::Steadying;

pub const USUAL_NAME: &str = "command";
const A_DAY_IN_MS: u64 = 86_400_000;

/// Count a whole command and its children, a running process or the machine
#[derive(clap::Args)]
#[command(
    after_help = "The exit status, or the signal, is the command's. It is 1 if the command cannot \
                  be started or counted."
)]
pub struct StatArguments {
    #[command(flatten)]
    pub options: CountingOptions,
    /// Count this many runs
    #[arg(
        short, long, value_name = "N", default_value_t = 1, value_parser = runs_from(1),
        requires = "command"
    )]
    pub repeat: usize,
    /// Run the command this many times first, and leave those runs out
    #[arg(
        short, long, value_name = "N", default_value_t = 0, value_parser = runs_from(0),
        requires = "command"
    )]
    pub warm_up: usize,
    /// Count these running processes instead, while the command runs, or else until they exit or
    /// Ctrl-C
    #[arg(short, long = "pid", value_name = "PID", value_delimiter = ',', value_parser = pid)]
    pids: Vec<u32>,
    /// Count the whole machine instead, while the command runs, or else until Ctrl-C
    #[arg(short, long, conflicts_with = "pids")]
    all_cpus: bool,
    /// Print the counts of every MS milliseconds, in place of the totals
    #[arg(
        short = 'I', long, value_name = "MS", value_parser = value_parser!(u64).range(1..=A_DAY_IN_MS),
        conflicts_with_all = ["json", "repeat", "warm_up"]
    )]
    pub interval_print: Option<u64>,
    /// Print perf's CSV with this separator, and send the command's output to stderr
    #[arg(
        short = 'x', long, value_name = "SEP", value_parser = NonEmptyStringValueParser::new(),
        conflicts_with = "json"
    )]
    pub field_separator: Option<String>,
    /// Save the results as JSON, for `pmcount diff`, if all the runs are made
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Name the saved result; `pmcount diff` compares results of the same name
    #[arg(long, default_value = USUAL_NAME)]
    pub name: String,
    /// The command and its arguments
    #[arg(required_unless_present_any = ["pids", "all_cpus"], trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub steadying: Steadying,
}

impl StatArguments {
    pub fn watched(&self) -> Watched {
        match (self.all_cpus, self.pids.is_empty()) {
            (true, _) => Watched::Machine,
            (false, true) => Watched::Command,
            (false, false) => Watched::Processes(self.pids.iter().copied().collect()),
        }
    }
}

fn pid(text: &str) -> Result<u32, &'static str> {
    (text.trim().parse()).map_err(|_| "expected process ids, with commas between them")
}
