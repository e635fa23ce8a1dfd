//! `pmcount doctor`: what this machine can count, and how far to trust it.

mod access;
mod diagnosis;
mod engines;
mod files;
mod finding;
mod hardware;
mod identity;
mod loops;
mod noise;
mod registers;
mod text;
mod verdict;

use std::process::ExitCode;

use crate::shared::output;

/// Say what this machine can count and how far to trust it. Changes nothing.
#[derive(clap::Args)]
#[command(after_help = "The exit status is 0 whenever there is a diagnosis, whatever it says.")]
pub struct DoctorArguments {
    /// Print JSON, to attach to a bug report
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: DoctorArguments) -> anyhow::Result<ExitCode> {
    let diagnosis = diagnosis::diagnose();
    if arguments.json {
        output::print_json("pmcount-doctor", 1, &diagnosis)?;
    } else {
        output::print(|out| text::write(out, &diagnosis))?;
    }
    Ok(ExitCode::SUCCESS)
}
