//! How much of a comparison is shown.

pub struct View {
    /// The most changes of one event. Those that fail the gate are shown besides.
    pub rows: usize,
    /// The most functions in a table, and the most lines of a function.
    pub functions: usize,
    /// The most tables of functions that follow one another.
    pub tables: usize,
    pub by_function: bool,
    pub has_lines: bool,
}

impl View {
    /// How many lines of each function are shown, if any.
    pub fn lines(&self) -> Option<usize> {
        self.has_lines.then_some(self.functions)
    }
}
