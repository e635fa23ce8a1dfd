//! The functions of one event of a result, with their counts for one operation.

use std::fmt;

use pmcount::__program::translated_events;
use pmcount::bench::{EventSummary, Summary};
use pmcount::functions::{Functions, Line};

use super::number::{self, Number};

pub struct Attributed<'a> {
    pub functions: &'a Functions,
    /// The iterations that the counts cover, times the operations in each.
    pub operations: Number,
}

/// Why an event has no functions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Absence {
    NotTranslated,
    NoValue,
    NotSaved,
    OfTheMean,
}

pub const NOT_IN_PROFILES: &str =
    "a profile has counts by label, and only the saved results of translated events have functions";
pub const NO_LINES: &str = "there are no source lines; build with debug information, and a \
                            benchmark that calls pmcount with its feature `debuginfo` too";

impl<'a> Attributed<'a> {
    pub fn of(result: &Summary, event: &'a EventSummary) -> Result<Self, Absence> {
        let functions = event.functions().ok_or_else(|| Absence::of(event))?;
        Ok(Self::new(result, functions))
    }

    pub fn new(result: &Summary, functions: &'a Functions) -> Self {
        let operations = number::whole(result.operations().unwrap_or(1));
        Self {
            functions,
            operations: operations * number::whole(functions.iterations()),
        }
    }

    pub fn per_operation(&self, count: u64) -> Number {
        number::whole(count) / &self.operations
    }

    pub fn has_calls(&self) -> bool {
        self.functions.call_paths().is_some()
    }

    pub fn has_lines(&self) -> bool {
        self.functions.all().iter().any(|it| !it.lines().is_empty())
    }
}

impl Absence {
    fn of(event: &EventSummary) -> Self {
        if !translated_events().any(|it| it.to_string() == event.name()) {
            Self::NotTranslated
        } else if event.min().is_none() {
            Self::NoValue
        } else {
            Self::NotSaved
        }
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotTranslated => {
                "only translated events, such as `instructions-translated:u`, are counted by \
                 function"
            }
            Self::NoValue => "no run has a value",
            Self::OfTheMean => "they are those of its mean, and the least runs are compared",
            Self::NotSaved => {
                "none were saved, as with an earlier pmcount, `iter_custom` or `Summary::from_runs`"
            }
        })
    }
}

/// The first of the names, and how many follow it.
pub fn some_of(names: &[&str]) -> String {
    match names {
        [] => String::new(),
        [only] => format!("`{only}`"),
        [first, more @ ..] => format!("`{first}` and {} more", more.len()),
    }
}

/// A source line, and the inlined functions that lead to it, for JSON.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct SourceLine<'a> {
    pub file: Option<&'a str>,
    line: Option<u32>,
    inlined: &'a [String],
}

impl<'a> SourceLine<'a> {
    pub fn of(line: &'a Line) -> Self {
        Self {
            file: line.file(),
            line: line.number(),
            inlined: line.inlined(),
        }
    }
}
