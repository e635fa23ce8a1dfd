//! A table of text, shown as Markdown or CSV.

use std::fmt;

pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        Self {
            header: texts(header),
            rows: Vec::new(),
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        let cells = texts(cells);
        assert_eq!(cells.len(), self.header.len(), "one cell for each column");
        self.rows.push(cells);
    }

    /// `constants` are leading columns, each a name and the value for every row.
    pub(super) fn csv(&self, constants: &[(&str, String)]) -> String {
        let line = |leading: Vec<&str>, cells: &[String]| {
            let cells = leading.into_iter().chain(cells.iter().map(String::as_str));
            cells.map(quoted).collect::<Vec<_>>().join(",") + "\n"
        };
        let (names, values): (Vec<_>, Vec<_>) = constants
            .iter()
            .map(|(name, value)| (*name, &**value))
            .unzip();
        let rows = self.rows.iter().map(|row| line(values.clone(), row));
        line(names, &self.header) + &rows.collect::<String>()
    }
}

fn texts(cells: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    cells.into_iter().map(|cell| cell.to_string()).collect()
}

fn quoted(cell: &str) -> String {
    match cell.contains([',', '"', '\n', '\r']) {
        true => format!("\"{}\"", cell.replace('"', "\"\"")),
        false => cell.into(),
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = |column: usize| {
            let cells = || self.rows.iter().map(|row| &row[column]);
            let widths = cells()
                .chain([&self.header[column]])
                .map(|cell| cell.chars().count());
            let is_text = cells().all(|cell| cell.starts_with(char::is_alphabetic));
            (widths.fold(3, usize::max), is_text)
        };
        let columns: Vec<_> = (0..self.header.len()).map(layout).collect();
        let rule = columns.iter().map(|&(width, is_text)| match is_text {
            true => "-".repeat(width),
            false => "-".repeat(width - 1) + ":",
        });
        for row in [&self.header, &rule.collect()]
            .into_iter()
            .chain(&self.rows)
        {
            for (cell, &(width, is_text)) in row.iter().zip(&columns) {
                match is_text {
                    true => write!(f, "| {cell:<width$} ")?,
                    false => write!(f, "| {cell:>width$} ")?,
                }
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
