//! Pieces of GitHub-flavoured Markdown.

use std::io::{self, Write};

use super::output::{self, Align};

/// A pull request's comment has a size limit.
const MOST_REMARKS: usize = 20;
const LONGEST_TEXT: usize = 400;

/// The cells are Markdown already.
pub fn table(
    out: &mut dyn Write,
    columns: impl IntoIterator<Item = (&'static str, Align)>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let (titles, aligns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let rule = |align| if align == Align::Left { ":--" } else { "--:" };
    let rules: Vec<_> = aligns.into_iter().map(rule).collect();
    writeln!(out, "| {} |", titles.join(" | "))?;
    writeln!(out, "| {} |", rules.join(" | "))?;
    rows.into_iter()
        .try_for_each(|cells| writeln!(out, "| {} |", cells.join(" | ")))
}

/// A list of notes or warnings, since whoever reads a comment does not see stderr.
pub fn remarks(out: &mut dyn Write, title: &str, remarks: &[String]) -> io::Result<()> {
    if !remarks.is_empty() {
        writeln!(out, "\n{title}:\n")?;
    }
    for remark in remarks.iter().take(MOST_REMARKS) {
        writeln!(out, "- {}", code(remark))?;
    }
    match remarks.len().saturating_sub(MOST_REMARKS) {
        0 => Ok(()),
        more => writeln!(out, "- and {more} more"),
    }
}

/// Text as code, where nothing becomes a mention or a link. Renderers disagree about escapes between
/// backticks in a table, so anything doubtful is written as character references.
pub fn code(text: &str) -> String {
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
