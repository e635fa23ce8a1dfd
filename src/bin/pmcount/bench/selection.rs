//! Which benchmarks are counted.

use std::str::FromStr;

use anyhow::ensure;
use pmcount::__program::matches;
use serde::{Deserialize, Serialize};

use crate::shared::benchmark_filter::{BenchmarkFilter, NameChoice, Spellings};

#[derive(clap::Args)]
pub struct Selection {
    /// Count only the benchmarks whose names contain this, as `cargo bench` does
    filter: Option<String>,
    #[command(flatten)]
    names: BenchmarkFilter,
    /// Count only one share of the benchmarks: `hash:M/N`, `count:M/N` or `slice:M/N`
    #[arg(long, value_name = "SHARE")]
    pub partition: Option<Partition>,
}

/// What a selection means for the benchmarks of one commit.
pub struct Choice {
    names: NameChoice,
    /// The patterns of `--skip` that are meant for whole targets.
    skipped_targets: Vec<String>,
    partition: Option<Partition>,
}

/// A benchmark, or the rest of a target whose benchmarks could not all be listed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub package: String,
    pub target: String,
    pub name: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Partition {
    method: PartitionMethod,
    /// Counted from 0.
    share: usize,
    shares: usize,
}

#[derive(Clone, Copy)]
enum PartitionMethod {
    /// By name, so that a benchmark stays in its share when others are added.
    Hash,
    /// In turn, starting again in each target.
    Count,
    /// In turn, over all targets.
    Slice,
}

impl Id {
    /// A whole target goes by its own name.
    pub fn name(&self) -> String {
        (self.name.clone()).unwrap_or_else(|| format!("target {}", self.target))
    }

    pub fn place(&self) -> String {
        format!("{}/{}", self.package, self.target)
    }

    pub fn spellings(&self) -> Spellings {
        vec![self.name(), format!("{} ({})", self.name(), self.place())]
    }
}

impl Selection {
    pub fn resolve(&self, all: &[Id]) -> anyhow::Result<Choice> {
        ensure!(
            !all.is_empty(),
            "there are no benchmarks here; --workspace looks in all packages, and a target with \
             `required-features` needs --features"
        );
        let mut filter = self.names.clone();
        (filter.wanted).extend(self.filter.iter().map(|it| format!("*{it}*")));
        let spellings = Vec::from_iter(all.iter().map(Id::spellings));
        let targets = filter.skipped.iter().filter(|it| it.starts_with("target "));
        let choice = Choice {
            names: filter.among(&spellings),
            skipped_targets: targets.cloned().collect(),
            partition: self.partition,
        };
        if !all.iter().any(|it| it.name.is_none() && choice.passes(it)) {
            choice.names.check(&spellings)?;
        }
        Ok(choice)
    }
}

impl Choice {
    /// The positions of the benchmarks to count.
    pub fn among(&self, all: &[Id]) -> Vec<usize> {
        let (mut chosen, mut target, mut first_in_target) = (Vec::new(), None, 0);
        for (turn, (at, id)) in all
            .iter()
            .enumerate()
            .filter(|it| self.passes(it.1))
            .enumerate()
        {
            if target.replace(id.place()) != Some(id.place()) {
                first_in_target = turn;
            }
            let is_ours = |it: Partition| match it.method {
                PartitionMethod::Hash => it.has(hash_of(id)),
                PartitionMethod::Count => it.has(turn - first_in_target),
                PartitionMethod::Slice => it.has(turn),
            };
            chosen.extend(self.partition.is_none_or(is_ours).then_some(at));
        }
        chosen
    }

    /// The same for the base. A benchmark that both commits have must be in one share for both,
    /// or else no job would compare it.
    pub fn among_base(&self, base: &[Id], new: &[Id]) -> Vec<usize> {
        let chosen = Vec::from_iter(self.among(new).into_iter().map(|at| &new[at]));
        let is_chosen = |id: &Id| match (new.contains(id), &id.name) {
            (true, Some(_)) => chosen.contains(&id),
            (false, Some(_)) => {
                self.passes(id) && self.partition.is_none_or(|it| it.has(hash_of(id)))
            }
            // Any share may be missing the benchmarks that were not listed.
            (_, None) => self.passes(id),
        };
        (0..base.len()).filter(|&at| is_chosen(&base[at])).collect()
    }

    /// The benchmarks that were not listed may have any name, so only their target's rules them out.
    fn passes(&self, id: &Id) -> bool {
        let names = id.spellings();
        let is_named = |pattern: &String| names.iter().any(|it| matches(pattern, it));
        match id.name {
            Some(_) => self.names.keeps(&names),
            None => !self.skipped_targets.iter().any(is_named),
        }
    }
}

fn hash_of(id: &Id) -> usize {
    crc32fast::hash(format!("{}/{}", id.place(), id.name()).as_bytes()) as usize
}

impl Partition {
    fn has(self, number: usize) -> bool {
        number % self.shares == self.share
    }
}

impl FromStr for Partition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write `hash:M/N`, `count:M/N` or `slice:M/N`, with M from 1 to N";
        let (method, fraction) = text.split_once(':').ok_or(FORM)?;
        let method = match &*method.trim().to_lowercase() {
            "hash" => PartitionMethod::Hash,
            "count" => PartitionMethod::Count,
            "slice" => PartitionMethod::Slice,
            _ => return Err(FORM),
        };
        let (share, shares) = fraction.split_once('/').ok_or(FORM)?;
        match [share, shares].map(|it| it.trim().parse::<usize>()) {
            [Ok(share @ 1..), Ok(shares)] if share <= shares => Ok(Self {
                method,
                share: share - 1,
                shares,
            }),
            _ => Err(FORM),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_benchmark_of_both_commits_is_in_exactly_one_share() {
        let ids = |numbers: std::ops::Range<u32>| {
            Vec::from_iter(numbers.map(|it| Id {
                package: "p".into(),
                target: format!("t{}", it / 7),
                name: Some(format!("b{it}")),
            }))
        };
        let (base, new) = (ids(0..20), ids(4..30));
        for method in ["hash", "count", "slice"] {
            let (mut in_base, mut in_new) = (Vec::new(), Vec::new());
            for share in 1..=3 {
                let selection = Selection {
                    filter: None,
                    names: BenchmarkFilter::default(),
                    partition: format!("{method}:{share}/3").parse().ok(),
                };
                let selection = selection.resolve(&new).unwrap();
                let (old, chosen) = (selection.among_base(&base, &new), selection.among(&new));
                assert!(old.iter().all(|&at| at < 4 || chosen.contains(&(at - 4))));
                in_base.extend(old);
                in_new.extend(chosen);
            }
            in_base.sort_unstable();
            in_new.sort_unstable();
            assert!(
                in_base.into_iter().eq(0..20) && in_new.into_iter().eq(0..26),
                "{method}"
            );
        }
    }
}
