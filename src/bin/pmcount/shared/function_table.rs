//! A table of functions. The name comes last, as it can be very long.

use std::cmp::Reverse;

use pmcount::__program::counted;

use super::attribution::Attributed;
use super::document::{Align, Table, Text};
use super::number;
use super::printer::Medium;

pub struct FunctionTable {
    table: Table,
    has_marks: bool,
}

/// How many functions a table shows, unless `--top` says otherwise.
pub fn usual_rows(medium: Medium) -> usize {
    if medium == Medium::Markdown { 20 } else { 50 }
}

/// The `top` functions of one count.
pub fn of_one(attribution: &Attributed<'_>, top: usize) -> Table {
    let total = attribution.functions.total();
    let shown = |count| number::quantity(&attribution.per_operation(count), None);
    let figures = |count| {
        let share = (total > 0).then(|| format!("{:.1}%", 100.0 * count as f64 / total as f64));
        vec![shown(count), share.unwrap_or("-".to_owned())]
    };
    let mut table = FunctionTable::new(&["self", "share"], attribution.has_calls());
    let mut listed = Vec::from_iter(attribution.functions.all());
    listed.sort_by_key(|it| Reverse(it.count()));
    let others = listed.split_off(top.min(listed.len()));
    for function in listed {
        let mut cells = figures(function.count());
        cells.extend((function.calls().into_iter().chain(function.inclusive())).map(shown));
        table.function(cells, function.name(), function.is_cpu_dependent());
    }
    let of_others = figures(others.iter().map(|it| it.count()).sum());
    table.finish(others.len(), of_others, figures(total))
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

    /// Adds an inlined function of the function above.
    pub fn part(&mut self, figures: Vec<String>, name: String) {
        self.row(figures, "", Text::indent().and(Text::code(name)));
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
        self.table.sums = 1 + usize::from(others > 0);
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
