//! The options that `stat` and `compare` share, and the environment variables that do not steer them.

use std::env;

use anyhow::{bail, ensure};
use clap::builder::RangedU64ValueParser;
use pmcount::__program::wants_calls;
use pmcount::bench::Repeat;

use crate::shared::output;
use crate::shared::steadying::Steadying;

#[derive(clap::Args)]
pub struct CountingOptions {
    /// Events to count, as in `instructions,page-faults:uk`; can be repeated [default: the usual
    /// ones that can be counted here]
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub events: Vec<String>,
    /// Add the loads and misses of the L1 and last-level caches; -dd adds the instruction cache
    /// and the TLBs, and -ddd prefetches
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub detailed: u8,
    /// Save the call tree of instructions-translated:u too, which takes longer
    #[arg(long)]
    pub calls: bool,
    /// Count runs that fail too, and go on [default: stop at the first]
    #[arg(long)]
    ignore_failure: bool,
    /// Short for --ignore-failure. Unlike in perf, children are still counted
    #[arg(short = 'i')]
    ignore_failure_in_short: bool,
    /// Print the results as JSON, and send the command's output to stderr
    #[arg(long)]
    pub json: bool,
    /// Discard the command's standard output, and do not list the steadying that was applied
    #[arg(short, long)]
    pub quiet: bool,
    /// Never show a progress bar
    #[arg(long)]
    pub no_progress: bool,
}

impl CountingOptions {
    pub fn ignores_failure(&self) -> bool {
        self.ignore_failure || self.ignore_failure_in_short
    }

    /// `perf stat` has these options too, with other meanings.
    pub fn note_differences_from_perf(&self, steadying: &Steadying) {
        if self.ignore_failure_in_short {
            output::note("-i is --ignore-failure; unlike in perf, children are still counted");
        }
        if let Some(cpu) = steadying.cpu {
            output::note(format_args!(
                "--cpu pins the command; unlike in perf, only the command is counted, and not all \
                 that runs on CPU {cpu}"
            ));
        }
    }
}

pub fn runs_from(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=Repeat::MAX_RUNS as u64)
}

/// Refuses a variable that asks for what this run would not do. The others may be meant for the
/// command, which inherits them, so they get a note.
pub fn check_environment(options: &CountingOptions, saves: bool) -> anyhow::Result<()> {
    ensure!(
        saves || !options.calls,
        "--calls adds to saved results, so give a file with -o"
    );
    for (name, refusal) in [
        (
            "PMCOUNT_CALLS",
            wants_calls()?.then_some("unset it and give --calls"),
        ),
        (
            "PMCOUNT_EVENT",
            (options.events.is_empty()).then_some("give the events with -e"),
        ),
        (
            "PMCOUNT_RESULTS",
            (!saves).then_some("give the file with -o"),
        ),
        ("PMCOUNT_PROFILE", None),
        ("PMCOUNT_STEP_LIMIT", None),
    ] {
        match (env::var_os(name).filter(|it| !it.is_empty()), refusal) {
            (None, _) => {}
            (Some(_), Some(remedy)) => bail!(
                "{name} does not apply to whole commands: {remedy}; if it is meant for the \
                 command, start that with `env {name}=...`"
            ),
            (Some(_), None) => output::note(format_args!(
                "{name} is passed on to the command, and does not change what is counted here"
            )),
        }
    }
    Ok(())
}
