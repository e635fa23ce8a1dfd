//! Which benchmarks are counted.

use std::str::FromStr;

use anyhow::{Context, ensure};
use pmcount::__program::{counted, matches};
use serde::{Deserialize, Serialize};

#[derive(clap::Args)]
pub struct Selection {
    /// Count only the benchmarks whose names contain this, where `*` stands for any text
    filter: Option<String>,
    /// Leave out the benchmarks whose names contain this; can be repeated
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Count only one share of the benchmarks: `hash:M/N`, `count:M/N` or `slice:M/N`
    #[arg(long, value_name = "SHARE")]
    pub partition: Option<Partition>,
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
}

impl Selection {
    pub fn check_matches(&self, all: &[Id]) -> anyhow::Result<()> {
        let example = all.first().context(
            "there are no benchmarks here; --workspace looks in all packages, and a target with \
             `required-features` needs --features",
        )?;
        ensure!(
            all.iter().any(|it| self.passes(it)),
            "the filters leave none of the {}, which have names such as `{}`",
            counted(all.len() as u64, "benchmark"),
            example.name()
        );
        Ok(())
    }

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

    /// The benchmarks that were not listed may have any name, so no filter rules them out.
    fn passes(&self, id: &Id) -> bool {
        let contains = |part: &String| matches(&format!("*{part}*"), &id.name());
        let is_wanted = id.name.is_none() || self.filter.as_ref().is_none_or(contains);
        is_wanted && !self.skip.iter().any(contains)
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
                    skip: Vec::new(),
                    partition: format!("{method}:{share}/3").parse().ok(),
                };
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
