//! A comparison as GitHub-flavoured Markdown.

use std::io::{self, Write};

use super::comparison::Comparison;
use super::functions::{self, Titled};
use super::view::View;
use super::{text, verdict};
use crate::shared::markdown::{self, code};

pub fn write(out: &mut dyn Write, comparison: &Comparison<'_>, view: &View) -> io::Result<()> {
    let [old, new] = [comparison.old, comparison.new].map(|input| code(&input.origin.file));
    writeln!(out, "### From {old} to {new}")?;
    if let Some(verdict) = verdict::of(comparison) {
        writeln!(out, "\n**{verdict}**")?;
    }
    write_functions(out, functions::rises(comparison, view), text::RISES, view)?;
    for section in &comparison.sections {
        let subject = text::subject(comparison, section);
        writeln!(out, "\n{}: {subject}\n", code(&section.event.name))?;
        let (rows, rest) = text::shown(section, view.rows);
        if !rows.is_empty() {
            let rows = rows.into_iter().map(|row| {
                let mut cells = text::cells(comparison, row, section);
                cells[0] = code(&cells[0]);
                cells
            });
            markdown::table(out, text::columns(comparison.old.kind, section), rows)?;
            writeln!(out)?;
        }
        writeln!(out, "{rest}")?;
        write_functions(out, functions::changes(section, view), text::CHANGES, view)?;
    }
    markdown::remarks(out, "Warnings", &comparison.warnings)?;
    markdown::remarks(out, "Notes", &comparison.notes)
}

fn write_functions<'a>(
    out: &mut dyn Write,
    mut tables: impl Iterator<Item = Titled<'a>>,
    subject: &str,
    view: &View,
) -> io::Result<()> {
    for titled in tables.by_ref().take(view.tables) {
        writeln!(
            out,
            "\n{}, {}: {subject}\n",
            code(titled.label),
            code(titled.event)
        )?;
        titled.table.write_markdown(out)?;
        (titled.remark.iter()).try_for_each(|remark| writeln!(out, "\n{remark}"))?;
    }
    match tables.count() {
        0 => Ok(()),
        more => writeln!(out, "\nThe functions of {more} more are not shown."),
    }
}
