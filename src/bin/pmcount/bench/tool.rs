//! Running Cargo, rustc and git. They are never steadied.

use std::env;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use crate::shared::output;

pub fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// The tool's standard output. What else it prints is shown only if it fails.
pub fn output_of(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let tool = command.get_program().to_string_lossy().into_owned();
    let ended =
        (command.stdin(Stdio::null()).output()).with_context(|| format!("cannot run {tool}"))?;
    let complaint = String::from_utf8_lossy(&ended.stderr);
    let lines = complaint.lines().map(str::trim).filter(|it| !it.is_empty());
    ensure!(
        ended.status.success(),
        "{tool} failed: {}",
        Vec::from_iter(lines)
            .join(" ")
            .trim_start_matches("error: ")
            .trim_start_matches("fatal: ")
    );
    Ok(ended.stdout)
}

/// Passes on another program's output, indented and inert.
pub fn quote<'a>(lines: impl IntoIterator<Item = &'a str>) {
    for line in lines {
        // With stderr gone there is nobody to tell.
        let _ = writeln!(
            io::stderr(),
            "    {}",
            output::inert(&line.replace('\t', "    "))
        );
    }
}
