//! One function's share of a count.

use std::cmp::Reverse;
use std::sync::Arc;

use super::source_file::Location;

/// What stands between the names of functions that share their code.
pub(super) const MERGED_SEPARATOR: &str = " or ";

/// A function, and what was counted in its own code. Code that was inlined into it is part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub(super) name: String,
    pub(super) count: u64,
    pub(super) chosen_by: Option<ChosenBy>,
    pub(super) is_own: bool,
    pub(super) lines: Vec<Line>,
    /// The calls and the inclusive count, which the call paths give.
    pub(super) call_totals: Option<CallTotals>,
}

/// What decides, by looking at the CPU, that a function's code is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
pub(super) enum ChosenBy {
    /// The function is one of several versions of a library routine, as with glibc's `memcpy`.
    Loader,
    /// The function runs `cpuid`, or instructions that the build could not take for granted.
    Program,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct CallTotals {
    pub calls: u64,
    pub inclusive: u64,
}

impl Function {
    /// Its demangled name, which has no hash and so stays the same from build to build.
    ///
    /// Identical functions that the compiler merged have one name, as in `first or second`. Code with
    /// no symbol is described in brackets, as in `[unnamed code in libc.so.6]`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What was counted in the function itself, without the functions that it called.
    #[doc(alias = "self")]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Its count with that of all it called, if [calls](crate::Builder::trace_calls) were traced. Under
    /// recursion, each instruction is still counted once.
    pub fn inclusive(&self) -> Option<u64> {
        self.call_totals.map(|totals| totals.inclusive)
    }

    /// How often it was called, if [calls](crate::Builder::trace_calls) were traced. A tail call is a call.
    pub fn calls(&self) -> Option<u64> {
        self.call_totals.map(|totals| totals.calls)
    }

    /// Whether its code was chosen for the CPU, so that another model may give another count.
    ///
    /// That is true of glibc's string and maths routines, and of code that uses instructions which
    /// it had to ask the CPU about first.
    pub fn is_cpu_dependent(&self) -> bool {
        self.chosen_by.is_some()
    }

    /// Whether it is in the source of the project that was counted, and not in a dependency. Only
    /// `pmcount bench` knows that.
    pub fn is_own(&self) -> bool {
        self.is_own
    }

    /// Whether the program chose its code for the CPU, which no setting of the loader changes.
    pub(crate) fn asks_the_cpu(&self) -> bool {
        self.chosen_by == Some(ChosenBy::Program)
    }

    /// Its count by source line, largest first. They add up to [`count`](Self::count).
    ///
    /// There are none unless the feature `debuginfo` is on and the code has debug information.
    pub fn lines(&self) -> &[Line] {
        &self.lines
    }
}

/// What was counted for one source line of a [`Function`], or of a function inlined into it.
///
/// A line that was inlined in several places is listed once for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub(super) place: Place,
    pub(super) count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub at: Location,
    /// Neighbouring lines share these.
    pub inlined: Arc<[String]>,
    /// Where each of the inlined functions was called. Results of the first release have none.
    pub call_sites: Arc<[Location]>,
}

impl Place {
    /// The same place, as it is seen from this many inlined functions further in.
    pub fn inside(&self, depth: usize) -> Self {
        Self {
            at: self.at.clone(),
            inlined: self.inlined[depth..].into(),
            call_sites: self.call_sites.get(depth..).unwrap_or_default().into(),
        }
    }
}

/// Where the line's function stands, and then each of its inlined functions. The last is the line itself.
pub fn locations_of(line: &Line) -> impl DoubleEndedIterator<Item = &Location> {
    static UNKNOWN: Location = Location {
        file: None,
        line: None,
    };
    let place = &line.place;
    let call_site = |depth| place.call_sites.get(depth).unwrap_or(&UNKNOWN);
    (0..place.inlined.len()).map(call_site).chain([&place.at])
}

/// Makes one line of those that have the same place, and puts the largest first. If none has a file,
/// there are none.
pub(super) fn merge_lines(lines: &mut Vec<Line>) {
    if lines.iter().all(|line| line.place.at.file.is_none()) {
        lines.clear();
    }
    let merge = |later: &mut Line, kept: &mut Line| {
        let is_same = later.place == kept.place;
        kept.count = (kept.count).saturating_add(if is_same { later.count } else { 0 });
        is_same
    };
    // Most repeats are neighbours, and need no sorting.
    lines.dedup_by(merge);
    lines.sort_unstable_by(|one, other| one.place.cmp(&other.place));
    lines.dedup_by(merge);
    lines.sort_by_key(|line| Reverse(line.count));
}

impl Line {
    /// The source file, as the compiler recorded it. `None` for code that has no debug information.
    pub fn file(&self) -> Option<&str> {
        self.place.at.path()
    }

    /// The line's number, from 1. `None` for code that the compiler made up or merged from several.
    pub fn number(&self) -> Option<u32> {
        self.place.at.line
    }

    /// The inlined functions that lead to the line, outermost first. The line is in the last one.
    pub fn inlined(&self) -> &[String] {
        &self.place.inlined
    }

    /// What was counted for the line.
    pub fn count(&self) -> u64 {
        self.count
    }
}
