//! What a subcommand has to say, as headings, tables and notes. `printer` and `page` give it a format.

pub use pmcount::__program::Align;
use pmcount::__program::metric_cell;
use pmcount::bench::Summary;

use super::listing::{Counts, Listing};

#[derive(Default)]
pub struct Document(pub Vec<Element>);

pub enum Element {
    Heading(Text),
    Passage(Passage),
    /// Lines that the library has laid out and escaped.
    Preformatted(String),
    /// Notes or warnings under a title, for a reader who does not see standard error.
    Remarks(&'static str, Vec<String>),
    /// Source lines below a caption.
    Listing(Text, Listing),
    /// Only a page draws it.
    Flame(Flame),
    /// Only a page draws it.
    Plot(Plot),
}

/// Figures across commits.
pub struct Plot {
    /// The title and the subject of each.
    pub points: Vec<[String; 2]>,
    pub curves: Vec<Curve>,
    /// Whether each curve is drawn as its change from its first figure, with a legend.
    pub is_relative: bool,
}

pub struct Curve {
    pub name: Text,
    /// One for each point.
    pub figures: Vec<Option<f64>>,
    /// The points at which it is over its limit.
    pub marked: Vec<usize>,
}

pub struct Flame {
    pub has_baseline: bool,
    /// Each comes before the frames inside it. The first stands for the whole count.
    pub frames: Vec<Frame>,
}

pub struct Frame {
    pub depth: usize,
    pub name: String,
    pub is_own: bool,
    /// With those of the frames inside it.
    pub counts: Counts,
}

/// Lines and tables that belong together, such as a caption, its table and a sentence below that.
#[derive(Default)]
pub struct Passage(pub Vec<PassagePart>);

pub enum PassagePart {
    Line(Text),
    Table(Table),
}

pub struct Table {
    /// Titles above those of the columns, if any. Each holds until the next that is not empty.
    pub groups: Vec<Text>,
    pub columns: Vec<(Text, Align)>,
    pub rows: Vec<Vec<Text>>,
    /// How many of the last rows are sums, which stay last when a page sorts the table.
    pub sums: usize,
}

/// A line or a cell. A string converts to plain words, so users' text must go through [`Text::code`].
#[derive(Clone, Default)]
pub struct Text(pub Vec<Inline>);

#[derive(Clone)]
pub enum Inline {
    Plain(String),
    Strong(String),
    Code(String),
    /// A benchmark's name, and the position of its screen on the page.
    Link(String, usize),
    /// Marks a row as a part of one above it.
    Indent,
}

impl Document {
    pub fn add(&mut self, block: impl Into<Element>) {
        self.0.push(block.into());
    }
}

impl<T: Into<Passage>> From<T> for Element {
    fn from(passage: T) -> Self {
        Self::Passage(passage.into())
    }
}

impl Passage {
    /// Adds a line below, for each of `lines`.
    pub fn with_lines(mut self, lines: impl IntoIterator<Item: Into<Text>>) -> Self {
        self.0
            .extend(lines.into_iter().map(|it| PassagePart::Line(it.into())));
        self
    }
}

impl From<Text> for Passage {
    fn from(line: Text) -> Self {
        Self(vec![PassagePart::Line(line)])
    }
}

impl From<Table> for Passage {
    fn from(table: Table) -> Self {
        Self(vec![PassagePart::Table(table)])
    }
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = (impl Into<Text>, Align)>) -> Self {
        let columns = columns
            .into_iter()
            .map(|(title, align)| (title.into(), align));
        Self {
            groups: Vec::new(),
            columns: columns.collect(),
            rows: Vec::new(),
            sums: 0,
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: Into<Text>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    /// Adds a row that starts with a name of the user's.
    pub fn named_row(&mut self, name: &str, cells: impl IntoIterator<Item: Into<Text>>) {
        let cells = cells.into_iter().map(Into::into);
        self.row([Text::code(name)].into_iter().chain(cells));
    }

    pub fn under(self, caption: Text) -> Passage {
        Passage(vec![PassagePart::Line(caption), PassagePart::Table(self)])
    }
}

impl Text {
    pub fn code(text: impl Into<String>) -> Self {
        Self(vec![Inline::Code(text.into())])
    }

    pub fn link(name: impl Into<String>, benchmark: usize) -> Self {
        Self(vec![Inline::Link(name.into(), benchmark)])
    }

    pub fn strong(words: String) -> Self {
        Self(vec![Inline::Strong(words)])
    }

    pub fn indent() -> Self {
        Self(vec![Inline::Indent])
    }

    pub fn and(mut self, rest: impl Into<Self>) -> Self {
        self.0.extend(rest.into().0);
        self
    }

    /// The heading of a comparison.
    pub fn from_to(names: [&str; 2]) -> Self {
        let [old, new] = names.map(Self::code);
        Self::from("From ").and(old).and(" to ").and(new)
    }
}

impl<S: AsRef<str>> From<S> for Text {
    fn from(words: S) -> Self {
        Self(vec![Inline::Plain(words.as_ref().into())])
    }
}

/// The table of a result's metrics, if it has any.
pub fn metrics(result: &Summary) -> Option<Table> {
    let mut table = Table::new([("metric", Align::Left), ("value", Align::Right)]);
    (result.metrics().iter()).for_each(|it| table.named_row(it.name(), [metric_cell(it)]));
    (!table.rows.is_empty()).then_some(table)
}
