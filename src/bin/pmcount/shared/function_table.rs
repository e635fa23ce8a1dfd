//! A table of functions, as text or Markdown. The name comes last, as it can be very long.

use std::io::{self, Write};

use pmcount::__program::counted;

use super::markdown;
use super::output::{Align, Table};

/// How many functions a table shows, unless `--top` says otherwise.
pub const TEXT_ROWS: usize = 50;
pub const MARKDOWN_ROWS: usize = 20;

pub enum Subject<'a> {
    Function {
        name: &'a str,
        is_cpu_dependent: bool,
    },
    /// A source line or an inlined function, inside the function above it.
    Part(String),
    /// The functions that are not listed.
    Others(usize),
    OtherLines(usize),
    Total,
}

pub struct FunctionTable<'a> {
    titles: Vec<&'static str>,
    rows: Vec<(Vec<String>, Subject<'a>)>,
}

impl Subject<'_> {
    fn is_cpu_dependent(&self) -> bool {
        matches!(
            self,
            Self::Function {
                is_cpu_dependent: true,
                ..
            }
        )
    }

    fn cell(&self, indent: &str, quoted: fn(&str) -> String) -> String {
        match self {
            Self::Function { name, .. } => quoted(name),
            Self::Part(text) => format!("{indent}{}", quoted(text)),
            Self::Others(number) => format!("({})", counted(*number as u64, "other")),
            Self::OtherLines(number) => {
                format!("{indent}({})", counted(*number as u64, "other line"))
            }
            Self::Total => "(total)".to_owned(),
        }
    }
}

impl<'a> FunctionTable<'a> {
    /// The titles are those of the figures.
    pub fn new(titles: Vec<&'static str>) -> Self {
        Self {
            titles,
            rows: Vec::new(),
        }
    }

    /// The last figures may be left out.
    pub fn row(&mut self, mut figures: Vec<String>, subject: Subject<'a>) {
        figures.resize(self.titles.len(), String::new());
        self.rows.push((figures, subject));
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::new(self.columns());
        self.cells("  ", str::to_owned)
            .for_each(|cells| table.row(cells));
        write!(out, "{table}")
    }

    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        markdown::table(out, self.columns(), self.cells("↳ ", markdown::code))
    }

    fn has_marks(&self) -> bool {
        self.rows
            .iter()
            .any(|(_, subject)| subject.is_cpu_dependent())
    }

    fn columns(&self) -> Vec<(&'static str, Align)> {
        let figures = self.titles.iter().map(|title| (*title, Align::Right));
        let mark = self.has_marks().then_some(("", Align::Left));
        figures
            .chain(mark)
            .chain([("function", Align::Left)])
            .collect()
    }

    fn cells(&self, indent: &str, quoted: fn(&str) -> String) -> impl Iterator<Item = Vec<String>> {
        let has_marks = self.has_marks();
        self.rows.iter().map(move |(figures, subject)| {
            let mark = if subject.is_cpu_dependent() {
                "CPU-dependent"
            } else {
                ""
            };
            let mut cells = figures.clone();
            cells.extend(has_marks.then(|| mark.to_owned()));
            cells.push(subject.cell(indent, quoted));
            cells
        })
    }
}
