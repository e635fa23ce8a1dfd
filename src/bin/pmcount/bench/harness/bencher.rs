//! The crate `bencher`, which ports libtest's benchmarks to stable Rust.
//!
//! It has no way to list. Its only argument is a filter, which selects the names that contain it. It
//! prints their number, and runs them in alphabetical order. So the names are found by a search, whose
//! every step starts the program with a filter, and ends it when it has printed the first name.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::Context;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ReadCache};

use super::calibrated::{Calibrated, HarnessNames};
use super::listing::{Executable, Listed};
use crate::bench::problem::Problem;
use crate::bench::sampler::Protocol;

pub const SYMBOLS: &[&str] = &["7bencher5stats", "7bencher17run_tests_console"];

const NAMES: HarnessNames = HarnessNames {
    harness: "bencher",
    krate: "bencher",
    sample: "Bencher::iter",
    round: "Bencher::auto_bench",
};

pub fn list(program: &Executable, found: &mut Vec<Listed>) -> Result<(), Problem> {
    let mut search = Search {
        program,
        constants: constants_of(program).context("cannot read its executable")?,
        answers: HashMap::new(),
        names: BTreeSet::new(),
    };
    while search.lacks_a_name_with("")? {
        let name = search.another_name()?;
        if !search.names.insert(name) {
            return Err(Problem::uncountable("two of its benchmarks have one name"));
        }
    }
    found.extend(search.names.iter().map(|name| {
        let earlier = search.names.iter().take_while(|it| *it != name);
        Listed {
            predecessors: earlier.filter(|it| it.contains(name)).count(),
            ..Listed::exactly(name, name)
        }
    }));
    Ok(())
}

pub fn run(benchmark: &Listed, iterations: u64) -> (Vec<String>, Box<dyn Protocol + Send>) {
    let protocol = Calibrated::new(&NAMES, benchmark.predecessors, iterations);
    (vec![benchmark.filter.clone()], Box::new(protocol))
}

struct Search<'a> {
    program: &'a Executable,
    /// Every name is somewhere in this text, which spares most steps.
    constants: String,
    answers: HashMap<String, FilterResult>,
    names: BTreeSet<String>,
}

#[derive(Clone, Default)]
struct FilterResult {
    selected: usize,
    first: String,
}

impl Search<'_> {
    /// Lengthens a filter for as long as it selects an unknown name, until that comes first. A name
    /// that is part of an earlier one never does, and is then the filter itself.
    fn another_name(&mut self) -> Result<String, Problem> {
        let mut filter = String::new();
        'longer: loop {
            let first = self.ask(&filter)?.first;
            if !self.names.contains(&first) {
                return Ok(first);
            }
            for longer in self.extensions_of(&filter) {
                if self.lacks_a_name_with(&longer)? {
                    filter = longer;
                    continue 'longer;
                }
            }
            return Ok(filter);
        }
    }

    /// The filters with one more character, starting with those that select the fewest known names.
    fn extensions_of(&self, filter: &str) -> Vec<String> {
        let mut longer = BTreeSet::new();
        let places = self
            .constants
            .char_indices()
            .map(|(at, _)| self.constants.split_at(at));
        for (before, rest) in places.filter(|(_, rest)| rest.starts_with(filter)) {
            let fits = |it: &char| it.is_alphanumeric() || "_:# ".contains(*it);
            let next = rest[filter.len()..].chars().next().filter(fits);
            let previous = before.chars().next_back().filter(fits);
            longer.extend(next.map(|it| format!("{filter}{it}")));
            longer.extend(previous.map(|it| format!("{it}{filter}")));
        }
        let mut longer = Vec::from_iter(longer);
        longer.sort_by_cached_key(|it| self.known_with(it));
        longer
    }

    fn known_with(&self, filter: &str) -> usize {
        self.names.iter().filter(|it| it.contains(filter)).count()
    }

    fn lacks_a_name_with(&mut self, filter: &str) -> Result<bool, Problem> {
        Ok(self.ask(filter)?.selected > self.known_with(filter))
    }

    fn ask(&mut self, filter: &str) -> Result<FilterResult, Problem> {
        if let Some(answer) = self.answers.get(filter) {
            return Ok(answer.clone());
        }
        let mut command = self.program.command();
        command
            .arg(filter)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().context("cannot start it")?;
        let answer = child
            .stdout
            .take()
            .map(BufReader::new)
            .and_then(read_answer);
        (child.kill().and_then(|()| child.wait())).context("cannot end it")?;
        let answer =
            answer.ok_or_else(|| Problem::failure("it ended before it ran a benchmark"))?;
        self.answers.insert(filter.to_owned(), answer.clone());
        Ok(answer)
    }
}

/// Reads `running 2 tests`, and then `test NAME ... `, which ends in no newline.
fn read_answer(mut output: impl BufRead) -> Option<FilterResult> {
    let selected = output
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .find_map(|line| {
            let (number, _) = line.strip_prefix("running ")?.split_once(" test")?;
            number.parse().ok()
        })?;
    if selected == 0 {
        return Some(FilterResult::default());
    }
    let start = String::from_utf8(output.split(b'.').next()?.ok()?).ok()?;
    let first = start.strip_prefix("test ")?.trim_end().to_owned();
    Some(FilterResult { selected, first })
}

fn constants_of(program: &Executable) -> anyhow::Result<String> {
    let contents = ReadCache::new(File::open(&program.path)?);
    let file = ElfFile64::<LittleEndian, _>::parse(&contents)?;
    let section = file
        .section_by_name(".rodata")
        .context("it has no constants")?;
    Ok(String::from_utf8_lossy(section.data()?).into_owned())
}
