//! The `pmcount` program: arguments and printing, with a module for each subcommand.

#![forbid(unsafe_code)]

mod aggregate;
#[cfg(has_translator)]
mod bench;
mod compare;
mod diff;
mod doctor;
mod export;
mod list;
mod report;
mod run;
mod shared;
mod stat;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Count instructions, cycles and cache misses, and find out where they go.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 fine, 1 error, 2 usage, 3 a limit was exceeded."
)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(after_long_help = include_str!("help/doctor.txt"))]
    Doctor(doctor::DoctorArguments),
    #[command(after_long_help = include_str!("help/run.txt"))]
    Run(run::RunArguments),
    #[command(after_long_help = include_str!("help/stat.txt"))]
    Stat(stat::StatArguments),
    #[command(after_long_help = include_str!("help/compare.txt"))]
    Compare(compare::CompareArguments),
    #[cfg(has_translator)]
    #[command(after_long_help = include_str!("help/bench.txt"))]
    Bench(Box<bench::BenchArguments>),
    #[cfg(has_translator)]
    #[command(hide = true, subcommand)]
    BenchHelper(bench::Helper),
    /// Count a Cargo project's benchmarks (only on x86-64 Linux)
    #[cfg(not(has_translator))]
    Bench {
        #[arg(hide = true, allow_hyphen_values = true)]
        _arguments: Vec<std::ffi::OsString>,
    },
    List(list::ListArguments),
    #[command(after_long_help = include_str!("help/report.txt"))]
    Report(report::ReportArguments),
    Diff(diff::DiffArguments),
    #[command(after_long_help = include_str!("help/aggregate.txt"))]
    Aggregate(aggregate::AggregateArguments),
    #[command(after_long_help = include_str!("help/export.txt"))]
    Export(export::ExportArguments),
}

fn main() -> ExitCode {
    let line = match CommandLine::try_parse() {
        Ok(line) => line,
        #[cfg(has_translator)]
        Err(error) if error.use_stderr() && bench::bisect::is_running() => {
            let _ = error.print();
            return ExitCode::from(bench::bisect::ABORT);
        }
        Err(error) => error.exit(),
    };
    let outcome = match line.command {
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Run(arguments) => run::run(arguments),
        Command::Stat(arguments) => stat::run(arguments),
        Command::Compare(arguments) => compare::run(arguments),
        #[cfg(has_translator)]
        Command::Bench(arguments) => bench::run(*arguments),
        #[cfg(has_translator)]
        Command::BenchHelper(helper) => bench::help(helper),
        #[cfg(not(has_translator))]
        Command::Bench { .. } => Err(anyhow::anyhow!(
            "`pmcount bench` counts by translation, which needs x86-64 Linux"
        )),
        Command::List(arguments) => list::run(arguments),
        Command::Report(arguments) => report::run(arguments, diff::history::report),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Aggregate(arguments) => aggregate::run(arguments),
        Command::Export(arguments) => export::run(arguments),
    };
    outcome.unwrap_or_else(|error| {
        shared::output::error(&error);
        ExitCode::FAILURE
    })
}
