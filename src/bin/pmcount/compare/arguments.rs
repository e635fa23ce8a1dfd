//! The command line of `pmcount compare`.

use std::path::PathBuf;

use anyhow::ensure;

use crate::shared::steadying::Steadying;
use crate::stat::{CountingOptions, runs_from};

/// Each one holds a pipe and a thread for its output.
const MOST_COMMANDS: usize = 100;

/// Run commands in turn, and show how each differs from the first
#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 0 whatever the differences, and that of a command that fails.",
    mut_arg("json", |it| it.help("Print the results and their changes as JSON")),
    mut_arg("quiet", |it| it.help("Do not list the steadying that was applied")),
)]
pub struct CompareArguments {
    /// The commands, each as one quoted argument. The first is the baseline
    #[arg(required = true, value_name = "COMMAND")]
    pub command: Vec<String>,
    #[command(flatten)]
    pub options: CountingOptions,
    /// Count this many runs of each [default: 20, or 3 for translated events]
    #[arg(short, long, value_name = "N", value_parser = runs_from(1))]
    pub repeat: Option<usize>,
    /// Run each this many times first, and leave those runs out
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = runs_from(0))]
    pub warm_up: usize,
    /// Give the commands to this shell [default: sh, if one of them needs a shell]
    #[arg(short = 'S', long)]
    pub shell: Option<String>,
    /// Use no shell, and only split the commands into words
    #[arg(short = 'N', long, conflicts_with = "shell")]
    pub no_shell: bool,
    /// Send the commands' standard output to stderr, in place of discarding it
    #[arg(long)]
    pub show_output: bool,
    /// Save the results as JSON, if all the runs are made: in one file, or in one for each command
    /// if repeated, which `pmcount diff` can compare
    #[arg(short, long = "output", value_name = "FILE")]
    pub outputs: Vec<PathBuf>,
    /// Name the commands; give it once for each
    #[arg(short, long = "name", value_name = "NAME")]
    pub names: Vec<String>,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    #[command(flatten)]
    pub steadying: Steadying,
}

impl CompareArguments {
    pub fn check(&self) -> anyhow::Result<()> {
        let commands = self.command.len();
        ensure!(
            (2..=MOST_COMMANDS).contains(&commands),
            "give 2 to {MOST_COMMANDS} commands, each in quotes; `pmcount stat` counts a single one"
        );
        ensure!(
            [0, commands].contains(&self.names.len()),
            "there are {commands} commands, so give --name {commands} times"
        );
        ensure!(
            [0, 1, commands].contains(&self.outputs.len()),
            "there are {commands} commands, so give --output once or {commands} times"
        );
        for (at, path) in self.outputs.iter().enumerate() {
            ensure!(
                !self.outputs[..at].contains(path),
                "{path:?} is given twice; each command needs a file of its own"
            );
            ensure!(
                path.as_os_str() != "-",
                "`-o -` can only be the one output, without --markdown"
            );
        }
        Ok(())
    }

    /// A name for each command. No two are the same.
    pub fn labels(&self) -> Vec<String> {
        let mut labels = Vec::new();
        for (at, command) in self.command.iter().enumerate() {
            let wanted = self.names.get(at).unwrap_or(command).trim();
            let copies = (2..).map(|copy| format!("{wanted} #{copy}"));
            let free = [wanted.to_owned()]
                .into_iter()
                .chain(copies)
                .find(|it| !labels.contains(it));
            labels.extend(free);
        }
        labels
    }
}
