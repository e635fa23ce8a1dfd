//! A comparison as GitHub-flavoured Markdown.

use std::io::{self, Write};

use super::comparison::Comparison;
use super::text;
use crate::shared::output::{self, Align};

/// A pull request's comment has a size limit.
const MOST_REMARKS: usize = 20;
const LONGEST_TEXT: usize = 400;

pub fn write(out: &mut dyn Write, comparison: &Comparison<'_>, top: usize) -> io::Result<()> {
    let [old, new] = [comparison.old, comparison.new].map(|input| code(&input.origin.file));
    writeln!(out, "### From {old} to {new}")?;
    if let Some(verdict) = text::verdict(comparison) {
        writeln!(out, "\n**{verdict}**")?;
    }
    for section in &comparison.sections {
        writeln!(
            out,
            "\n{}: {}\n",
            code(&section.event.name),
            text::subject(comparison, section)
        )?;
        let (rows, rest) = text::shown(section, top);
        if !rows.is_empty() {
            let columns = text::columns(comparison.old.kind, section);
            let (titles, aligns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
            let rule = |align| if align == Align::Left { ":--" } else { "--:" };
            let rules: Vec<_> = aligns.into_iter().map(rule).collect();
            writeln!(out, "| {} |", titles.join(" | "))?;
            writeln!(out, "| {} |", rules.join(" | "))?;
            for row in rows {
                let mut cells = text::cells(row, section);
                cells[0] = code(&cells[0]);
                writeln!(out, "| {} |", cells.join(" | "))?;
            }
            writeln!(out)?;
        }
        writeln!(out, "{rest}")?;
    }
    // Whoever reads the comment does not see stderr.
    for (title, remarks) in [
        ("Warnings", &comparison.warnings),
        ("Notes", &comparison.notes),
    ] {
        if !remarks.is_empty() {
            writeln!(out, "\n{title}:\n")?;
        }
        for remark in remarks.iter().take(MOST_REMARKS) {
            writeln!(out, "- {}", code(remark))?;
        }
        if let more @ 1.. = remarks.len().saturating_sub(MOST_REMARKS) {
            writeln!(out, "- and {more} more")?;
        }
    }
    Ok(())
}

/// Text as code, where nothing becomes a mention or a link. Renderers disagree about escapes between
/// backticks in a table, so anything doubtful is written as character references.
fn code(text: &str) -> String {
    let mut text = output::inert(text);
    if let Some((end, _)) = text.char_indices().nth(LONGEST_TEXT) {
        text.replace_range(end.., "…");
    }
    if !text.is_empty()
        && text.trim() == text
        && !text.contains(['`', '|', '\\', '<', '>', '&', '@'])
    {
        return format!("`{text}`");
    }
    let referenced = text.chars().map(|character| match character {
        ',' | '/' | '-' => character.to_string(),
        _ if character.is_ascii_punctuation() => format!("&#{};", u32::from(character)),
        _ => character.to_string(),
    });
    format!("<code>{}</code>", referenced.collect::<String>())
}
