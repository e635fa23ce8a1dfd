//! The diagnosis as one screen of text.

use std::collections::BTreeSet;
use std::io::{self, Write};

use pmcount::Unit;

use super::diagnosis::Diagnosis;
use super::finding::{FindingStatus, TopicFinding};
use super::loops::{BracketPath, PathTrial};
use crate::shared::document::{Align, Table};
use crate::shared::output::{grouped, inert, quantity};

const WIDTH: usize = 100;

pub fn write(out: &mut dyn Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let system = &diagnosis.system;
    let kernel = inert(system.kernel.as_deref().unwrap_or("(version unknown)"));
    writeln!(
        out,
        "pmcount {} on {} {kernel}, {}\n",
        system.pmcount, system.os, system.architecture
    )?;
    for entry in &diagnosis.findings {
        write_finding(out, entry)?;
    }
    if !diagnosis.paths.is_empty() {
        write!(out, "\n{}", costs(&diagnosis.paths))?;
        writeln!(
            out,
            "(regions in instructions, with the bracket left in; a reader's `measure` takes it \
             off)"
        )?;
    }
    if let Some(errors) = errors(&diagnosis.paths) {
        write!(out, "\n{errors}")?;
    }
    writeln!(out)?;
    write_wrapped(out, "In CI: ", &diagnosis.in_ci)?;
    writeln!(out)?;
    write_wrapped(out, "Verdict: ", &diagnosis.verdict.summary.join(" "))
}

fn write_finding(
    out: &mut dyn Write,
    TopicFinding { topic, finding }: &TopicFinding,
) -> io::Result<()> {
    let status = match finding.status {
        FindingStatus::Fine => "fine",
        FindingStatus::Problem { .. } => "PROBLEM",
        FindingStatus::Unknown => "unknown",
        FindingStatus::NotApplicable => "n/a",
    };
    write_wrapped(
        out,
        &format!("{:16}{status:9}", topic.title()),
        &finding.detail,
    )?;
    if let FindingStatus::Problem { fix } = &finding.status {
        // Never wrapped, so that it can be pasted.
        writeln!(out, "{:16}{:9}{}", "", "fix:", fix.command)?;
        if let Some(note) = fix.note {
            writeln!(out, "{:25}({note})", "")?;
        }
    }
    Ok(())
}

fn write_wrapped(out: &mut dyn Write, heading: &str, text: &str) -> io::Result<()> {
    let mut line = heading.to_owned();
    for word in inert(text).split_whitespace() {
        if line.len() > heading.len() && line.chars().count() + word.chars().count() > WIDTH {
            writeln!(out, "{}", line.trim_end())?;
            line = " ".repeat(heading.len());
        }
        line.extend([word, " "]);
    }
    writeln!(out, "{}", line.trim_end())
}

fn costs(trials: &[PathTrial]) -> Table {
    let figures = ["instructions", "time", "good to 5% from", "to 1% from"]
        .map(|title| (title, Align::Right));
    let mut table = Table::new([("bracket", Align::Left)].into_iter().chain(figures));
    for trial in trials {
        let path = match trial.path {
            BracketPath::Rdpmc => "reader, rdpmc",
            BracketPath::ReaderSyscall => "reader, read(2)",
            BracketPath::Read => "counter, read(2)",
            BracketPath::Ioctl => "counter, ioctl",
        };
        let none = trial.loops.first().map_or("unknown", |_| "not reached");
        let minus = trial.subtracts_irqs.then_some(", minus IRQs");
        let region = |size: Option<u64>| size.map_or(none.to_owned(), grouped);
        table.row([
            format!("{path}{}", minus.unwrap_or_default()),
            grouped(trial.bracket_instructions),
            quantity(trial.bracket_nanoseconds, Unit::Nanoseconds),
            region(trial.good_to_5_percent),
            region(trial.good_to_1_percent),
        ]);
    }
    table
}

/// The readers' worst errors, with a column for each length.
fn errors(trials: &[PathTrial]) -> Option<Table> {
    let is_reader =
        |it: &&PathTrial| matches!(it.path, BracketPath::Rdpmc | BracketPath::ReaderSyscall);
    let loops = trials.iter().filter(is_reader).flat_map(|it| &it.loops);
    let lengths = BTreeSet::from_iter(loops.map(|known| known.instructions));
    let first = ("worst error in a loop of".to_owned(), Align::Left);
    let columns = lengths.iter().map(|it| (grouped(*it), Align::Right));
    let mut table = Table::new([first].into_iter().chain(columns));
    for trial in trials.iter().filter(is_reader) {
        let cell = |length: &u64| match trial.loops.iter().find(|it| it.instructions == *length) {
            Some(known) if known.worst_error == 0 => "0".to_owned(),
            Some(known) => format!("{:+}", known.worst_error),
            None => "-".to_owned(),
        };
        let title = match trial.subtracts_irqs {
            true => "with IRQs subtracted",
            false => "without subtraction",
        };
        table.named_row(title, lengths.iter().map(cell));
    }
    (!lengths.is_empty()).then_some(table)
}
