//! Source lines with their counts.

use super::number::{self, Number};

/// An old count and a new one. With nothing to compare, the old one is 0.
pub type Counts = [u64; 2];

/// What became of a line between two versions of its file.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Kept,
    Added,
    Rewritten,
    Removed,
}

pub struct Listing {
    pub divisors: Divisors,
    pub files: Vec<ListedFile>,
    /// Rows that account for all that is not listed, and the total.
    pub rest: Vec<(String, Counts)>,
}

pub struct ListedFile {
    pub name: String,
    /// Each is a run of lines that follow one another.
    pub hunks: Vec<Vec<ListedLine>>,
}

pub struct ListedLine {
    /// In the new file, unless the line was removed.
    pub number: u32,
    pub edit: Edit,
    pub counts: Counts,
    /// With the counts of the user's other lines that were inlined through this one.
    pub inclusive: Counts,
    /// Empty if the source was not found.
    pub text: String,
}

/// How many operations the counts cover.
#[derive(Clone)]
pub struct Divisors {
    pub old: Option<Number>,
    pub new: Number,
}

impl Edit {
    pub fn mark(self) -> &'static str {
        match self {
            Self::Kept => "",
            Self::Added => "+",
            Self::Rewritten => "~",
            Self::Removed => "-",
        }
    }
}

impl Listing {
    pub fn lines(&self) -> impl Iterator<Item = (&ListedFile, &ListedLine)> {
        (self.files.iter()).flat_map(|file| file.hunks.iter().flatten().map(move |it| (file, it)))
    }
}

impl Divisors {
    pub fn approximate(&self) -> [f64; 2] {
        let old = self.old.as_ref().map_or(1.0, number::approximate);
        [old, number::approximate(&self.new)]
    }

    pub fn titles(&self) -> &'static [&'static str] {
        match self.old {
            Some(_) => &["old", "new", "change"],
            None => &["count"],
        }
    }

    /// A cell for each of the titles. They are empty for a line that did not run.
    pub fn cells(&self, counts: Counts) -> Vec<String> {
        let new = number::whole(counts[1]) / &self.new;
        match self.old.as_ref().map(|it| number::whole(counts[0]) / it) {
            _ if counts == [0, 0] => vec![String::new(); self.titles().len()],
            None => vec![number::quantity(&new, None)],
            Some(old) => vec![
                number::quantity(&old, None),
                number::quantity(&new, None),
                number::signed(&(new - old), None),
            ],
        }
    }
}
