//! A table of functions. The name comes last, as it can be very long.

use pmcount::__program::counted;

use super::document::{Align, Table, Text};
use super::printer::Medium;

pub struct FunctionTable {
    table: Table,
    has_marks: bool,
}

/// How many functions a table shows, unless `--top` says otherwise.
pub fn usual_rows(medium: Medium) -> usize {
    if medium == Medium::Markdown { 20 } else { 50 }
}

impl FunctionTable {
    /// Starts a table with columns for these figures, and for those of calls if they were traced.
    pub fn new(figures: &[&str], has_calls: bool) -> Self {
        let calls = ["calls", "inclusive"].iter().filter(|_| has_calls);
        let figures = figures.iter().chain(calls).map(|it| (*it, Align::Right));
        Self {
            table: Table::new(figures.chain([("", Align::Left), ("function", Align::Left)])),
            has_marks: false,
        }
    }

    pub fn function(&mut self, figures: Vec<String>, name: &str, is_cpu_dependent: bool) {
        self.has_marks |= is_cpu_dependent;
        let mark = if is_cpu_dependent {
            "CPU-dependent"
        } else {
            ""
        };
        self.row(figures, mark, Text::code(name));
    }

    /// Adds a source line or an inlined function of the function above.
    pub fn part(&mut self, figures: Vec<String>, name: String) {
        self.row(figures, "", Text::indent().and(Text::code(name)));
    }

    pub fn other_lines(&mut self, figures: Vec<String>, lines: usize) {
        let words = format!("({})", counted(lines as u64, "other line"));
        self.row(figures, "", Text::indent().and(words));
    }

    /// Ends the table with the functions that are not listed, if there are any, and the total.
    pub fn finish(mut self, others: usize, of_others: Vec<String>, total: Vec<String>) -> Table {
        if others > 0 {
            self.row(
                of_others,
                "",
                format!("({})", counted(others as u64, "other")).into(),
            );
        }
        self.row(total, "", "(total)".into());
        if !self.has_marks {
            let marks = self.table.columns.len() - 2;
            self.table.columns.remove(marks);
            (self.table.rows.iter_mut()).for_each(|row| drop(row.remove(marks)));
        }
        self.table
    }

    /// The last figures may be left out.
    fn row(&mut self, mut figures: Vec<String>, mark: &str, name: Text) {
        figures.resize(self.table.columns.len() - 2, String::new());
        (self.table).row(figures.iter().map(Text::from).chain([mark.into(), name]));
    }
}
