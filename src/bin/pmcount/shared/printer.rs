//! Printing a [`Document`] as plain text or as GitHub-flavoured Markdown. Users' text stays inert.

use std::fmt::{self, Display};
use std::io::{self, Write};

use pmcount::__program::aligned;
use unicode_width::UnicodeWidthStr;

use super::document::{Align, Document, Element, Inline, PassagePart, Table, Text};
use super::listing::{ListedFile, Listing};
use super::long_text::cut;
use super::output::{self, inert};

/// One long label would otherwise widen every row of text. JSON has the whole label.
const WIDEST_CELL: usize = 200;
/// A pull request's comment has a size limit.
const MOST_REMARKS: usize = 20;
const LONGEST_CODE: usize = 400;
/// With its figures, a longer line of source would wrap in most terminals.
const WIDEST_SOURCE: usize = 72;

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Terminal,
    Markdown,
}

impl Medium {
    pub fn new(is_markdown: bool) -> Self {
        if is_markdown {
            Self::Markdown
        } else {
            Self::Terminal
        }
    }

    /// Writes the document to standard output, with an empty line between its blocks.
    pub fn print(self, document: &Document) -> anyhow::Result<()> {
        // A terminal gets its remarks on standard error.
        let blocks = document.0.iter().filter(|block| match block {
            Element::Remarks(_, list) => self == Self::Markdown && !list.is_empty(),
            _ => true,
        });
        output::print(|out| {
            blocks.enumerate().try_for_each(|(at, block)| {
                write!(out, "{}", if at == 0 { "" } else { "\n" })?;
                match self {
                    Self::Terminal => write_text(out, block),
                    Self::Markdown => write_markdown(out, block),
                }
            })
        })
    }
}

fn write_text(out: &mut dyn Write, block: &Element) -> io::Result<()> {
    match block {
        Element::Heading(line) => writeln!(out, "{}", plain(line)),
        Element::Passage(passage) => passage.0.iter().try_for_each(|part| match part {
            PassagePart::Line(line) => writeln!(out, "{}", plain(line)),
            PassagePart::Table(table) => write!(out, "{table}"),
        }),
        Element::Preformatted(lines) => writeln!(out, "{lines}"),
        Element::Listing(caption, listing) => {
            writeln!(out, "{}\n{}", plain(caption), listed(listing).join("\n"))
        }
        Element::Remarks(..) | Element::Flame(_) | Element::Plot(_) => Ok(()),
    }
}

/// The lines of a listing, in aligned columns.
fn listed(listing: &Listing) -> Vec<String> {
    let has_inclusive = listing.lines().any(|(_, it)| it.inclusive != it.counts);
    let mut titles = listing.divisors.titles().to_vec();
    titles.extend(has_inclusive.then_some("with inlined"));
    let full_row = |counts, inclusive, number: &str, words: String| {
        let mut cells = listing.divisors.cells(counts);
        let inclusive = listing.divisors.cells(if inclusive == counts {
            [0, 0]
        } else {
            inclusive
        });
        cells.extend(inclusive.into_iter().last().filter(|_| has_inclusive));
        [cells, vec![number.into(), words]].concat()
    };
    let row = |counts, number, words| full_row(counts, counts, number, words);
    let head = titles.iter().chain(&["line", ""]);
    let mut rows = vec![Vec::from_iter(head.map(|it| (*it).to_owned()))];
    for ListedFile { name, hunks } in &listing.files {
        rows.push(row([0, 0], "", inert(name)));
        for (at, hunk) in hunks.iter().enumerate() {
            rows.extend((at > 0).then(|| row([0, 0], "…", String::new())));
            rows.extend(hunk.iter().map(|line| {
                let mark = line.edit.mark();
                // An edit may lie at the end of its line.
                let widest = if mark.is_empty() {
                    WIDEST_SOURCE
                } else {
                    WIDEST_CELL
                };
                let marked = format!("{mark:1} {}", cut(inert(&line.text), widest));
                full_row(
                    line.counts,
                    line.inclusive,
                    &line.number.to_string(),
                    marked,
                )
            }));
        }
    }
    rows.extend((listing.rest.iter()).map(|(words, counts)| row(*counts, "", words.clone())));
    let aligns = [vec![Align::Right; titles.len() + 1], vec![Align::Left]].concat();
    aligned(&rows, &aligns, str::width, usize::MAX).collect()
}

fn plain(text: &Text) -> String {
    String::from_iter(text.0.iter().map(|inline| match inline {
        Inline::Plain(text) | Inline::Strong(text) | Inline::Code(text) => inert(text),
        Inline::Link(name, _) => inert(name),
        Inline::Indent => "  ".to_owned(),
    }))
}

/// Aligned columns with no borders.
impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (titles, aligns): (Vec<_>, Vec<_>) =
            self.columns.iter().map(|it| (plain(&it.0), it.1)).unzip();
        let cells = |row: &Vec<Text>| row.iter().map(|it| cut(plain(it), WIDEST_CELL)).collect();
        let groups = (!self.groups.is_empty()).then(|| self.groups.iter().map(plain).collect());
        let head = groups.into_iter().chain([titles]);
        let rows = Vec::from_iter(head.chain(self.rows.iter().map(cells)));
        aligned(&rows, &aligns, str::width, usize::MAX).try_for_each(|line| writeln!(f, "{line}"))
    }
}

fn write_markdown(out: &mut dyn Write, block: &Element) -> io::Result<()> {
    match block {
        Element::Heading(line) => writeln!(out, "### {}", marked_up(line)),
        Element::Passage(passage) => passage.0.iter().enumerate().try_for_each(|(at, part)| {
            write!(out, "{}", if at == 0 { "" } else { "\n" })?;
            match part {
                PassagePart::Line(line) => writeln!(out, "{}", marked_up(line)),
                PassagePart::Table(table) => write_markdown_table(out, table),
            }
        }),
        Element::Preformatted(lines) => lines.lines().try_for_each(|it| writeln!(out, "    {it}")),
        Element::Listing(caption, listing) => {
            let lines = listed(listing).join("\n    ");
            writeln!(out, "{}\n\n    {lines}", marked_up(caption))
        }
        Element::Flame(_) | Element::Plot(_) => Ok(()),
        Element::Remarks(title, list) => {
            writeln!(out, "{title}:\n")?;
            for remark in list.iter().take(MOST_REMARKS) {
                writeln!(out, "- {}", code(remark))?;
            }
            match list.len().saturating_sub(MOST_REMARKS) {
                0 => Ok(()),
                more => writeln!(out, "- and {more} more"),
            }
        }
    }
}

fn write_markdown_table(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    let mut write_row = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
    let rule = |align| if align == Align::Left { ":--" } else { "--:" };
    write_row(table.columns.iter().map(|it| marked_up(&it.0)).collect())?;
    write_row(table.columns.iter().map(|it| rule(it.1).into()).collect())?;
    (table.rows.iter()).try_for_each(|row| write_row(row.iter().map(marked_up).collect()))
}

fn marked_up(text: &Text) -> String {
    String::from_iter(text.0.iter().map(|inline| match inline {
        Inline::Plain(words) => inert(words),
        Inline::Strong(words) => format!("**{}**", inert(words)),
        Inline::Code(text) | Inline::Link(text, _) => code(text),
        Inline::Indent => "↳ ".to_owned(),
    }))
}

/// In code, nothing becomes a mention or a link. Renderers disagree about escapes between backticks in
/// a table, so anything doubtful is written as character references.
fn code(text: &str) -> String {
    let text = cut(inert(text), LONGEST_CODE);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_keeps_text_inert_and_aligned() {
        let mut table = Table::new([("label", Align::Left), ("n", Align::Right)]);
        table.row(["a\n\u{1b}[1m", "10"]);
        table.row(["語\u{202e}", "2"]);
        assert_eq!(
            table.to_string(),
            "label          n\na\\n\\u{1b}[1m  10\n語\\u{202e}     2\n"
        );
    }
}
