//! How much of a comparison is shown.

pub struct View {
    /// The most changes of one event. Those that fail the gate are shown besides.
    pub rows: usize,
    /// The most functions in a table, and the most lines in a listing.
    pub functions: usize,
    /// The most tables of functions that follow one another.
    pub tables: usize,
    pub by_function: bool,
    pub has_lines: bool,
}
