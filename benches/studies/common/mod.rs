//! What the studies share: arguments, the rig's name, tables, CSV files and plots.
//!
//! Include it with `#[path = "../common/mod.rs"] mod common;`.

// Every study uses a different part of it.
#![allow(dead_code, unused_imports)]

mod plot;
mod rig;
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

pub use plot::{Axis, Bars, Lines, Series};
pub use rig::Rig;
pub use table::Table;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: &str = "Options, after `--`:
  --rig host|simulated  Measure this machine (the default), or the simulated PMU
  --out DIR             Write the CSV and SVG files here (default: target/studies)";

/// Names the simulated CPU, in the copy of a study that runs on it.
const SIMULATED_CPU: &str = "PMCOUNT_STUDY_SIMULATED_CPU";

/// One run of a study.
pub struct Study {
    name: &'static str,
    pub rig: Rig,
    out: PathBuf,
}

/// Parses the arguments, runs `body` and reports its error. `name` starts each file's name.
pub fn main(name: &'static str, body: impl FnOnce(&Study) -> Result<()>) -> ExitCode {
    let outcome = Study::from_arguments(name).and_then(|study| match study {
        Some(study) => body(&study),
        None => Ok(()),
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

impl Study {
    /// `None` if there is nothing to run.
    fn from_arguments(name: &'static str) -> Result<Option<Self>> {
        let mut rig = Rig::of_this_machine();
        let mut out = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("studies");
        let mut arguments = env::args_os().skip(1);
        while let Some(argument) = arguments.next() {
            // Cargo appends `--bench`, which must not pass for a value.
            let mut value = || {
                let value = arguments.next().filter(|value| value != "--bench");
                value.ok_or_else(|| format!("{argument:?} needs a value\n{USAGE}"))
            };
            match argument.to_str() {
                Some("--bench") => {}
                Some("--out") => out = value()?.into(),
                Some("--rig") => rig = Rig::named(&value()?.to_string_lossy())?,
                Some("--help" | "-h") => {
                    println!("{USAGE}");
                    return Ok(None);
                }
                _ => return Err(format!("unknown argument {argument:?}\n{USAGE}").into()),
            }
        }
        if cfg!(debug_assertions) {
            println!("Skipped: a study needs an optimized build. Run it with `cargo bench`.");
            return Ok(None);
        }
        fs::create_dir_all(&out).map_err(|error| format!("cannot create {out:?}: {error}"))?;
        Ok(Some(Self { name, rig, out }))
    }

    /// Whether the simulated PMU was asked for, and this process is not on it yet.
    pub fn needs_simulator(&self) -> bool {
        self.rig == Rig::Simulated && env::var_os(SIMULATED_CPU).is_none()
    }

    /// Runs this program again, with the same arguments, on a simulated machine.
    #[cfg(linux_x86_64)]
    pub fn rerun_on(&self, machine: simulator::Machine, cpu: &str) -> Result<()> {
        let mut command = std::process::Command::new(env::current_exe()?);
        command.args(env::args_os().skip(1)).env(SIMULATED_CPU, cpu);
        let (status, _) = machine
            .timeout(std::time::Duration::from_secs(3600))
            .run_attached(command)
            .map_err(|error| format!("the simulated PMU cannot run here: {error}"))?;
        match status.success() {
            true => Ok(()),
            false => Err(format!("the simulated run ended with {status}").into()),
        }
    }

    pub fn cpu(&self) -> String {
        match self.rig {
            Rig::Simulated => env::var(SIMULATED_CPU).unwrap_or_else(|_| "x86-64 model".into()),
            Rig::Host | Rig::Qemu => rig::cpu_name(),
        }
    }

    /// The rig and the CPU, as every output names them.
    pub fn origin(&self) -> String {
        format!("Rig: {}. CPU: {}.", self.rig, self.cpu())
    }

    /// Prints a table as Markdown, under its title and origin.
    pub fn print(&self, title: &str, table: &Table) {
        println!("\n{title}. {}\n\n{table}", self.origin());
    }

    /// Writes `NAME[-PART]-RIG.csv`, with the rig and CPU in each row. `part` may be empty.
    pub fn write_csv(&self, part: &str, table: &Table) -> Result<()> {
        let constants = [("rig", self.rig.to_string()), ("cpu", self.cpu())];
        self.write(part, "csv", &table.csv(&constants))
    }

    /// Writes `NAME[-PART]-RIG.svg`, with the panels side by side in rows of two.
    pub fn write_lines(&self, part: &str, panels: &[Lines]) -> Result<()> {
        self.write(part, "svg", &plot::lines(panels, &self.origin())?)
    }

    /// Writes `NAME[-PART]-RIG.svg`.
    pub fn write_bars(&self, part: &str, bars: &Bars) -> Result<()> {
        self.write(part, "svg", &plot::bars(bars, &self.origin())?)
    }

    fn write(&self, part: &str, extension: &str, text: &str) -> Result<()> {
        let dash = if part.is_empty() { "" } else { "-" };
        let name = format!("{}{dash}{part}-{}.{extension}", self.name, self.rig.slug());
        let path = self.out.join(name);
        fs::write(&path, text).map_err(|error| format!("cannot write {path:?}: {error}"))?;
        println!("Wrote {}", path.display());
        Ok(())
    }
}
