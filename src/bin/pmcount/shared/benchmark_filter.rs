//! `--benchmark` and `--skip`, which choose benchmarks in the same way for every subcommand.

use std::path::Path;

use anyhow::{bail, ensure};
use pmcount::__program::{counted, matches};
use pmcount::bench::Summary;

use super::output;
use super::source::Content;

#[derive(clap::Args, Clone, Default)]
pub struct BenchmarkFilter {
    /// Only the benchmark with this name or else those whose names contain it, where `*` is any
    /// text; can be repeated
    #[arg(short = 'b', long = "benchmark", value_name = "NAME")]
    pub wanted: Vec<String>,
    /// Leave out the benchmarks whose names contain this; can be repeated
    #[arg(long = "skip", value_name = "NAME")]
    pub skipped: Vec<String>,
}

/// A benchmark's own name, and then any longer ones that tell it from its namesakes.
pub type Spellings = Vec<String>;

/// A filter that knows which of its texts are whole names.
pub struct NameChoice {
    wanted: Vec<(String, Fit)>,
    skipped: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Whole,
    Part,
}

impl Fit {
    fn holds(self, text: &str, names: &Spellings) -> bool {
        names.iter().any(|it| it == text)
            || (self == Self::Part && matches(&format!("*{text}*"), &names[0]))
    }
}

impl BenchmarkFilter {
    pub fn is_given(&self) -> bool {
        !(self.wanted.is_empty() && self.skipped.is_empty())
    }

    pub fn refuse_for_profile(&self, file: &Path) -> anyhow::Result<()> {
        ensure!(
            !self.is_given(),
            "{file:?} is a profile, and --benchmark and --skip need saved results; --label chooses \
             spans"
        );
        Ok(())
    }

    pub fn among(&self, all: &[Spellings]) -> NameChoice {
        let with_fit = |text: &String| {
            let [whole, parts] = [Fit::Whole, Fit::Part]
                .map(|fit| all.iter().filter(|it| fit.holds(text, it)).count());
            if 0 < whole && whole < parts {
                output::note(format_args!(
                    "`{text}` is a whole name; `{text}*` would choose {} more",
                    parts - whole
                ));
            }
            (text.clone(), if whole > 0 { Fit::Whole } else { Fit::Part })
        };
        NameChoice {
            wanted: self.wanted.iter().map(with_fit).collect(),
            skipped: self.skipped.clone(),
        }
    }

    pub fn apply_to_files(&self, files: &mut [(&Path, Content)]) -> anyhow::Result<()> {
        let mut sets = Vec::new();
        for (path, content) in files.iter_mut() {
            match content {
                Content::Profile(_) => self.refuse_for_profile(path)?,
                Content::Results(results) => sets.push(results),
            }
        }
        self.apply(sets)?;
        let is_emptied = |it: &&(_, Content)| {
            self.is_given() && matches!(&it.1, Content::Results(it) if it.is_empty())
        };
        match files.iter().find(is_emptied) {
            Some((path, _)) => bail!("{path:?} has none of the chosen benchmarks"),
            None => Ok(()),
        }
    }

    /// Chooses among all the sets together, so that each keeps the same benchmarks.
    pub fn apply<'a>(
        &self,
        sets: impl IntoIterator<Item = &'a mut Vec<Summary>>,
    ) -> anyhow::Result<()> {
        if !self.is_given() {
            return Ok(());
        }
        let names = |it: &Summary| vec![it.name().to_owned(), it.full_name()];
        let sets = Vec::from_iter(sets);
        let all = Vec::from_iter(sets.iter().flat_map(|it| it.iter().map(names)));
        let choice = self.among(&all);
        choice.check(&all)?;
        (sets.into_iter()).for_each(|set| set.retain(|it| choice.keeps(&names(it))));
        Ok(())
    }
}

impl NameChoice {
    pub fn keeps(&self, names: &Spellings) -> bool {
        let is_wanted = (self.wanted.iter()).any(|(text, fit)| fit.holds(text, names));
        (is_wanted || self.wanted.is_empty())
            && !self.skipped.iter().any(|it| Fit::Part.holds(it, names))
    }

    /// A mistyped name must not pass for a benchmark that is fine.
    pub fn check(&self, all: &[Spellings]) -> anyhow::Result<()> {
        const EXAMPLES: usize = 3;
        let mut distinct = Vec::from_iter(all.iter().map(|it| format!("`{}`", it[0])));
        distinct.sort();
        distinct.dedup();
        let total = counted(distinct.len() as u64, "benchmark");
        let examples = distinct[..EXAMPLES.min(distinct.len())].join(", ");
        let is_unmatched = |(text, fit): &&(String, Fit)| !all.iter().any(|it| fit.holds(text, it));
        if let Some((text, _)) = self.wanted.iter().find(is_unmatched) {
            let text = text.trim_matches('*');
            bail!("`{text}` matches none of the {total}, with names such as {examples}");
        }
        ensure!(
            all.iter().any(|it| self.keeps(it)),
            "--skip leaves none of the {total}, with names such as {examples}"
        );
        Ok(())
    }
}
